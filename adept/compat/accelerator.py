"""The GPU, under PyTorch's name for whichever accelerator there is."""

from adept.backend.devices import Device
from adept.compat.cuda import device_count, is_available, synchronize

__all__ = ["current_accelerator", "device_count", "is_available", "synchronize"]


def current_accelerator(check_available: bool = False) -> Device | None:
    """`device("cuda")` if there is a GPU, real or simulated; else None. It always checks."""
    return Device("cuda") if is_available() else None
