"""Gradients beyond `tensor.backward()`."""

from adept.autograd.passes import backward, grad

__all__ = ["backward", "grad"]
