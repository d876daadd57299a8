"""PyTorch's orders of elements in memory. Asking for one is a hint, which changes nothing."""

import enum

__all__ = [
    "channels_last", "channels_last_3d", "contiguous_format", "memory_format", "preserve_format",
]  # fmt: skip


class memory_format(enum.Enum):
    """The order in which a tensor's dimensions are stored."""

    contiguous_format, preserve_format, channels_last, channels_last_3d = range(4)


contiguous_format, preserve_format, channels_last, channels_last_3d = memory_format
MemoryFormat = memory_format | None
