"""Gradients beyond `tensor.backward()`."""

from adept.autograd.function import Function
from adept.autograd.passes import backward, grad

__all__ = ["Function", "backward", "grad"]
