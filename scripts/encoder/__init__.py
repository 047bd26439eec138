"""Trains the content encoder."""
