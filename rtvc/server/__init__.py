"""A WebSocket and HTTP service that converts streams and files for other programs. See docs/server.md."""
