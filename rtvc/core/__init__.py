"""Errors, paths and other primitives that every layer uses."""
