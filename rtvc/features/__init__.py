"""Source features: the vectors that the solver compares."""
