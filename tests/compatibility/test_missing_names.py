"""Attributes that only PyTorch's classes have."""

import inspect
import pkgutil
import rlcompleter

import pytest

import adept
from adept import nn
from tests.api.pytorch_names import FILE


def test_every_listed_name_says_so():
    for theirs, *names in map(str.split, FILE.read_text().splitlines()):
        if theirs == "torch.autograd.graph.Node":
            owner = adept.ones(1, requires_grad=True).neg().grad_fn
        elif inspect.isclass(owner := pkgutil.resolve_name(theirs.replace("torch", "adept", 1))):
            cls = type("Mine", (owner,), {})
            cls.__abstractmethods__ = frozenset()
            owner = (tuple if issubclass(cls, tuple) else object).__new__(cls)
            if isinstance(owner, nn.Module):
                nn.Module.__init__(owner)
        for name in names:
            with pytest.raises(AttributeError, match=r"PyTorch has.*%load_ext adept.pytorch"):
                getattr(owner, name)


@pytest.mark.parametrize("owner", [adept.Tensor, nn.Parameter, adept.ones(1), nn.Parameter()])
def test_a_tensor_neither_has_nor_lists_them(owner):
    with pytest.raises(AttributeError, match=r"PyTorch has torch\.Tensor\.to_sparse"):
        owner.to_sparse  # noqa: B018
    assert "to_sparse" not in dir(owner) and "tolist" in dir(owner)
    assert rlcompleter.Completer({"x": owner}).attr_matches("x.to_s") == []
    with pytest.raises(AttributeError, match=r"has no attribute 'to_sparce'$"):
        owner.to_sparce  # noqa: B018


def test_the_names_stay_free_for_users():
    class Mixin:
        layout = "mine"

        def data_ptr(self):
            return len(self)

    class Mine(adept.Tensor, Mixin):
        real = 3

        def __getattr__(self, name):
            return name

    x, y = Mine([1, 2]), adept.ones(1)
    assert (x.layout, x.data_ptr(), x.real, x.imag) == ("mine", 2, 3, "imag")
    y.index = 4
    assert y.index == 4 and "index" in dir(y) and "real" in dir(x) and "layout" in dir(Mine)


def test_a_property_s_error_and_a_mixin_s_getattr_are_kept():
    class Broken(adept.optim.SGD):
        rate = property(lambda self: self.defaults.lr)

    class Mixin:
        def __getattr__(self, name):
            return name

    with pytest.raises(AttributeError, match=r"'dict' object has no attribute 'lr'$"):
        Broken([nn.Parameter()]).rate  # noqa: B018
    assert type("Both", (adept.optim.SGD, Mixin), {})([nn.Parameter()]).other == "other"
