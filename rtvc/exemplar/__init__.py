"""Sparse representation over exemplars: arrays in, arrays out.

Equation numbers are those of Wu, Virtanen, Chng and Li (2014), "Exemplar-based sparse representation with
residual compensation for voice conversion".
"""
