"""How each op is written in ONNX, one family a file. Importing one registers its forms."""

from adept.programs.onnx.forms import (  # noqa: F401
    draws,
    layers,
    losses,
    pointwise,
    products,
    reductions,
    structure,
    windows,
)  # fmt: skip
