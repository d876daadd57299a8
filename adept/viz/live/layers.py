"""A model's parameters, grouped by the module that owns them."""

from __future__ import annotations

from dataclasses import dataclass, field

from adept.nn.modules.module import Module
from adept.tensors.tensor import Tensor
from adept.viz.live.series import Series


@dataclass(eq=False)
class Layer:
    name: str
    kind: str  # the module's class; empty for a parameter that stands alone
    parameters: dict[int, Tensor] = field(default_factory=dict)  # by position in the model
    gradient_norm: Series = field(default_factory=Series)
    update_ratio: Series = field(default_factory=Series)

    @property
    def title(self) -> str:
        return f"{self.name} · {self.kind}" if self.kind else self.name


def layers_of(model: object) -> list[Layer]:
    """Each of the model's own parameters is a layer by itself. A tied one counts once."""
    if not isinstance(model, Module):
        given = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise TypeError(
            f"watch takes the nn.Module that is being trained, not {given}. Put several models "
            "in an nn.ModuleDict, and loose tensors in an nn.ParameterDict."
        )
    modules = dict(model.named_modules())
    layers: dict[str, Layer] = {}
    for position, (path, parameter) in enumerate(model.named_parameters()):
        owner = path.rpartition(".")[0]
        name, kind = (owner, type(modules[owner]).__name__) if owner else (path, "")
        layers.setdefault(name, Layer(name, kind)).parameters[position] = parameter
    if not layers:
        raise ValueError(
            f"This {type(model).__name__} has no parameters to watch. Layers kept in a plain list "
            "are not found: use nn.ModuleList. Wrap a tensor in nn.Parameter."
        )
    return list(layers.values())
