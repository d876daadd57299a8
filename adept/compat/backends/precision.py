"""PyTorch's two spellings of the TF32 settings, as attributes of its modules and objects."""

import sys
from types import ModuleType

from adept.backend.gpu import tf32


def fp32_precision(kind: str) -> property:
    def choose(_: object, precision: str) -> None:
        if precision not in tf32.PRECISIONS:
            choices = ", ".join(map(repr, tf32.PRECISIONS))
            raise RuntimeError(f"fp32_precision is one of {choices}, not {precision!r}.")
        tf32.settings[kind] = precision

    return property(lambda _: tf32.precision(kind), choose)


def allow_tf32(*kinds: str) -> property:
    def allow(_: object, is_allowed: bool) -> None:
        tf32.settings.update(dict.fromkeys(kinds, "tf32" if is_allowed else "ieee"))

    return property(lambda _: all(tf32.precision(kind) == "tf32" for kind in kinds), allow)


def give_properties(module: str, **properties: property) -> None:
    """Only a class can have them, so the module gets one of its own."""
    members = {**properties, "__dir__": lambda self: [*vars(self), *properties]}
    sys.modules[module].__class__ = type("module", (ModuleType,), members)
