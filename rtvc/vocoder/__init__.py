"""Analysis and synthesis with WORLD's parameters: F0, spectral envelope and band aperiodicity."""
