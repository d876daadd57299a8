"""The one table of samples that drives every op's tests. Its rows are in `rows/`, by family."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import adept.ops
from adept.backend.dtypes import is_floating
from adept.graph.op import Op
from adept.graph.recorder import PassListener, Recorder
from adept.graph.state import changed_state, local
from adept.ops.layers.normalization import Normalization


@dataclass(frozen=True)
class Data:
    """One argument: `make(rng)` gives a NumPy array. Floating-point ones get a gradient."""

    make: Callable
    constant: bool = False


def real(*shape, low=-2.0, high=2.0, constant=False):
    return Data(lambda rng: np.asarray(rng.uniform(low, high, shape)), constant)


def positive(*shape):
    return real(*shape, low=0.3, high=2.0)


def integers(*shape, low=0, high=5, dtype=np.int64):
    return Data(lambda rng: np.asarray(rng.integers(low, high, shape), dtype=dtype))


def mask(*shape):
    return Data(lambda rng: np.asarray(rng.random(shape) < 0.5))


def exactly(values, dtype=np.float64, constant=False):
    return Data(lambda rng: np.array(values, dtype=dtype), constant)


class Row:
    """`function(T, *tensors)` runs on adept and on PyTorch, and returns one tensor or several.

    `smooth=False` is for samples on a kink, where finite differences say nothing; PyTorch still
    checks their gradients. `oracle` replaces `function` on PyTorch where that has no such call.
    """

    def __init__(self, name, function, *data, smooth=True, oracle=None):
        self.name, self.function, self.data, self.smooth = name, function, data, smooth
        self.oracle = oracle or function

    def arrays(self, dtype=np.float64):
        rng = np.random.default_rng(0)
        made = [each.make(rng) for each in self.data]
        return [array.astype(dtype) if array.dtype == np.float64 else array for array in made]

    def variable_sizes(self):
        """How many elements each argument has that gets a gradient."""
        pairs = zip(self.arrays(), self.data)
        return [a.size for a, each in pairs if is_floating(a.dtype) and not each.constant]

    def tensors(self, T, arrays, device="cpu"):
        return [
            T.tensor(a, device=device, requires_grad=is_floating(a.dtype) and not each.constant)
            for a, each in zip(arrays, self.data)
        ]

    def run(self, T, tensors):
        result = (self.function if T.__name__ == "adept" else self.oracle)(T, *tensors)
        return list(result) if isinstance(result, tuple | list) else [result]


def load_rows():
    package = importlib.import_module("tests.ops.rows")
    modules = sorted(module.name for module in pkgutil.iter_modules(package.__path__))
    rows = [r for m in modules for r in importlib.import_module(f"tests.ops.rows.{m}").ROWS]
    names = [row.name for row in rows]
    assert len(set(names)) == len(names), {name for name in names if names.count(name) > 1}
    return rows


def built_in_ops():
    for module in pkgutil.walk_packages(adept.ops.__path__, "adept.ops."):
        importlib.import_module(module.name)
    defined, queue = set(), [Op]
    for kind in queue:
        queue += kind.__subclasses__()
        if hasattr(kind, "forward") and kind.__module__.startswith("adept.ops"):
            defined.add(kind)
    return defined - {Normalization}  # only a base for the norms


def to_numpy(tensor):
    return np.array(tensor.detach().cpu().numpy())


def weighted_sum(T, tensors, seed):
    """A scalar in which every element has its own weight; None if nothing has a gradient."""
    rng, total = np.random.default_rng(seed), None
    for tensor in tensors:
        if tensor is not None and tensor.requires_grad:
            weights = np.asarray(rng.uniform(0.5, 1.5, tuple(tensor.shape)))
            term = (tensor * T.tensor(weights, dtype=tensor.dtype, device=tensor.device)).sum()
            total = term if total is None else total + term
    return total


def gradients(T, scalar, tensors, create_graph=False):
    """One gradient per tensor that requires one; zeros where the scalar does not depend on it."""
    leaves = [tensor for tensor in tensors if tensor.requires_grad]
    found = [None] * len(leaves)
    if scalar is not None:
        found = T.autograd.grad(scalar, leaves, create_graph=create_graph, allow_unused=True)
    return [x.detach().new_full(x.shape, 0) if g is None else g for x, g in zip(leaves, found)]


class Spy(Recorder):
    """Collects (call, arrays) for every op, those inside derivatives too."""

    def __init__(self):
        self.seen = []

    def on_op(self, call, held):
        self.seen.append((call, held))

    def on_backward(self, backward):
        listener = PassListener()
        listener.derivative_recorders = (self,)
        return listener

    def watching(self):
        return changed_state(recorders=(*local.state.recorders, self))
