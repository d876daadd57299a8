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
