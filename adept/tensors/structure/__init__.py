"""Functions that rearrange, join, split and index."""
