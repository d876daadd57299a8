import contextlib

import pytest

import adept
from adept import nn

recorded_or_not = pytest.mark.parametrize(
    "context", [adept.record, contextlib.nullcontext], ids=["recorded", "unrecorded"]
)


def only(findings):
    assert len(findings) == 1, findings
    return findings[0]


def culprit(finding):
    """The sub-expression that a finding blames."""
    return finding.source.text[slice(*finding.source.span)]


def stack(depth, activation, width=32, std=None, device="cpu"):
    layers = [nn.Linear(width, width, device=device) for _ in range(depth)]
    for layer in layers if std else ():
        nn.init.normal_(layer.weight, std=std)
    return nn.Sequential(*(part for layer in layers for part in (layer, activation())))


def assert_healthy(loss, model):
    assert adept.diagnose(loss, model) == []
    assert adept.diagnose(loss) == []


class Net(nn.Module):
    def __init__(self, compute, **parts):
        super().__init__()
        self.compute = compute
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.compute(self, x)


def mlp(inputs=4, outputs=3, activation=nn.Tanh):
    return nn.Sequential(nn.Linear(inputs, 16), activation(), nn.Linear(16, outputs))
