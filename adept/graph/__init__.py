"""The gradient graph and the backward engine. Knows tensors only by their methods."""
