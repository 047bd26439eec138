"""The layer schema and the causal int8 inference that every network shares."""
