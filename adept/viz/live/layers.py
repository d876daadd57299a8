"""A layer's curves."""

from __future__ import annotations

from adept.records.iterations import LayerInfo
from adept.viz.live.series import Series


class Layer:
    def __init__(self, info: LayerInfo) -> None:
        self.name, self.kind, self.parameters = info
        self.gradient_norm, self.update_ratio = Series(), Series()

    @property
    def title(self) -> str:
        return f"{self.name} · {self.kind}" if self.kind else self.name
