"""What PyTorch programs ask of, and set in, the libraries behind their devices."""

from adept.compat.backends import cuda, cudnn, mps, precision

__all__ = ["cuda", "cudnn", "fp32_precision", "mps"]

fp32_precision: str
precision.give_properties(__name__, fp32_precision=precision.fp32_precision("all"))
