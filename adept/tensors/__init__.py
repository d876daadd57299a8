"""Tensor, the one `apply`, views and writes, and the functions that users call."""
