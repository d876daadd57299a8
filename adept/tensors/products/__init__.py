"""Products of vectors and matrices, and functions of square matrices."""
