"""Products of vectors, matrices and tensors, and linear algebra."""
