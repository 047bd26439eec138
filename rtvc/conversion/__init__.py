"""The conversion pipeline and its public API."""
