"""From recordings to a voice."""
