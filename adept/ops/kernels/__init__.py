"""Hand-written GPU kernels. Each replaces an op's `forward`, which remains its definition."""
