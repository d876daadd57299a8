"""When a GPU may multiply float32 matrices in TF32, which is quicker but keeps only 10 bits.

As in PyTorch, the settings are the whole process's, and go by what a product is for.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

PRECISIONS = ("none", "ieee", "tf32")

# With "none", or if it was never set, a kind of product follows "cudnn" and then "all".
settings: dict[str, str] = {}
uses_cudnn = True  # without it, PyTorch's convolutions and RNNs are plain products
used: set[str] = set()  # the kinds of which any product has been in TF32 so far


class _Thread(threading.local):
    products: str | None = None  # "matmul", "conv" or "rnn" while an op runs on a GPU
    is_exact = False


thread = _Thread()


def precision(kind: str) -> str:
    """The setting in force: one of `PRECISIONS`."""
    for level in (kind,) if kind == "all" else (kind, "cudnn", "all"):
        if settings.get(level, "none") != "none":
            return settings[level]
    return "tf32" if kind in ("conv", "rnn") and kind not in settings else "none"


def is_allowed(products: str) -> bool:
    return precision(products if uses_cudnn else "matmul") == "tf32"


def is_allowed_now() -> bool:
    """For this thread's next product. What adept works out for itself is no op, and is exact."""
    if thread.products is None or thread.is_exact or not is_allowed(thread.products):
        return False
    used.add(thread.products)
    return True


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """A block in which this thread uses no TF32, whose rounding would swamp a finite difference."""
    before, thread.is_exact = thread.is_exact, True
    try:
        yield
    finally:
        thread.is_exact = before
