"""Scoring a voice against recordings of its target."""
