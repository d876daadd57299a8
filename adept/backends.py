"""The questions that PyTorch programs ask about accelerators before they choose a device."""

from types import SimpleNamespace

__all__ = ["cuda", "cudnn", "mps"]


def _no() -> bool:
    return False


mps = SimpleNamespace(is_available=_no, is_built=_no)
# adept uses neither cuDNN nor TF32, so setting these has nothing to act on.
cudnn = SimpleNamespace(
    is_available=_no, enabled=False, benchmark=False, deterministic=False, allow_tf32=False
)
cuda = SimpleNamespace(matmul=SimpleNamespace(allow_tf32=False))
