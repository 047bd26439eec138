"""Trains the prosody network. The content encoder shares its layers, optimiser and degradations."""
