"""Signal-processing kernels and the stages built on them."""
