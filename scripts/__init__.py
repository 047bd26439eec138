"""The programs that make the bundled models."""
