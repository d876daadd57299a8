"""What PyTorch programs ask of, and set in, the libraries behind their devices."""

from adept.compat.backends import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]
