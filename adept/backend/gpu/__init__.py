"""GPUs: CuPy's, the simulated one, and the fusing of kernels for both."""
