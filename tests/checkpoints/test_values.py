"""A value comes back with its type and its ties, or `save` refuses it."""

import enum
import io
import random
import time
import types
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple

import numpy as np
import pytest
import safetensors.numpy

import adept
from adept import nn
from adept.serialization import CheckpointError
from adept.tensors.memory.storage import alias_of
from tests.checkpoints.test_checkpoints import (
    Level,
    Point,
    Tagged,
    described,
    reloaded,
    saved_bytes,
)

Colour = enum.Enum("Colour", {"RED": object(), "BLUE": (1, 2)})
Access = enum.Flag("Access", "READ WRITE")
Split = enum.StrEnum("Split", "TRAIN TEST")


class Config(dict):
    def __init__(self, **settings):
        super().__init__(settings)
        self.__dict__ = self


def subclassed(value):
    """An instance of a subclass that can be made only by going around its constructor."""

    def refuse(*args):
        raise AssertionError("loading ran a constructor")

    obj = type(f"My{type(value).__name__}", (type(value),), {})(value)
    type(obj).__new__ = type(obj).__init__ = refuse
    obj.note = [1, adept.ones(1)]
    return obj


def with_attribute(tensor, value):
    tensor.no_decay = value
    return tensor


KEPT = [
    None, True, 2**70, -0.0, float("inf"), "\ud800é", b"\0", adept.int8, adept.Size([1]),
    Counter("aab"), defaultdict(int, a=1), defaultdict(None), deque([1, 2], 3), frozenset([1, "a"]),
    Point(1, Point(2, 3)), Level.LOW, Colour.RED, Colour.BLUE, Access.READ | Access.WRITE,
    Access(0), Split.TEST, Config(lr=0.1),
    {Split.TRAIN: 1, Point(0, 0): 2, "\udc80": adept.ones(1)},
    *map(subclassed, [1, 1.5, "a", b"a", [1], (1,), {1}, {1: 2}, OrderedDict(a=1), Counter(a=1)]),
    np.float64(0.1), np.float16(1), np.uint64(2**64 - 1), np.True_, np.complex64(1j), np.str_(""),
    np.datetime64("2020-01-01", "ns"), np.timedelta64(3, "D"), np.longdouble(1),
    np.ones((), np.uint16), np.arange(3, dtype=">i4"), np.array([[1j, 2], [3, 4]]).T,
    np.array("2020-01", "M8[M]"), np.array([], "U2"), np.ones(2, [("a", "i1"), ("b", "f4", 2)]),
    np.rec.array([(1, 2.0)], names="a,b"), np.eye(2).view(np.matrix), np.ma.array([1.0]),
    np.ma.array([1, 2], mask=[False, True], fill_value=7), np.ma.array([1], mask=[False]),
    Tagged(adept.ones(2), Level.LOW), nn.Buffer(adept.ones(1), persistent=False),
    with_attribute(nn.Parameter(adept.ones(1)), True), nn.Linear(1, 1).state_dict(),
]  # fmt: skip


@pytest.mark.parametrize("value", KEPT, ids=lambda value: type(value).__name__)
def test_a_value_keeps_its_type(value):
    assert described(reloaded(value)) == described(value)


@pytest.mark.parametrize(
    "value",
    [
        defaultdict(lambda: 0), types.MappingProxyType({}), time.gmtime(0), np.ma.masked,
        np.array([None]), np.ones(1).view(type("Quantity", (np.ndarray,), {})),
        type("Ratio", (np.float64,), {})(1), type("Slotted", (list,), {"__slots__": ("a",)})(),
        type("Closing", (dict,), {"__del__": lambda self: None})(), np.array(["a"], "T"),
        with_attribute(adept.ones(1), print),
    ],
    ids=lambda value: type(value).__name__,
)  # fmt: skip
def test_what_cannot_be_kept_is_refused_with_its_place(value):
    with pytest.raises(TypeError, match=r"at checkpoint\['a'\]\[0\](\.no_decay)? cannot be saved"):
        saved_bytes({"a": [value]})


def test_one_object_comes_back_as_one_object():
    weight, items, array = nn.Parameter(adept.ones(1)), [1], np.ones(2)
    weight.name = "w"
    weight.register_hook(print)
    first, second = reloaded([(weight, items, array, Config(a=1)), (weight, items, array)])
    assert all(one is other for one, other in zip(first, second))
    first[3].b = 2
    assert (first[0].name, first[3]) == ("w", {"a": 1, "b": 2})


def test_a_class_that_the_program_lacks_gets_a_stand_in(monkeypatch):
    pair = namedtuple("Pair", "left right")
    content = (
        saved_bytes([pair(1, 2), Tagged(adept.ones(1), "a"), Level.HIGH]),
        saved_bytes(Colour.RED),
    )
    with monkeypatch.context() as patch:
        for cls in (pair, Tagged, Level, Colour):
            patch.setattr(cls, "__module__", "elsewhere")
        loaded = adept.load(io.BytesIO(content[0]))
        with pytest.raises(CheckpointError, match=r"Colour\.RED.*Import or define"):
            adept.load(io.BytesIO(content[1]))
    assert (repr(loaded[0]), loaded[1].tag, loaded[2]) == ("Pair(left=1, right=2)", "a", 2)
    assert isinstance(loaded[1], nn.Parameter) and not isinstance(loaded[1], Tagged)
    assert [type(each) for each in reloaded(loaded)[:2]] == [pair, Tagged]


def random_step(rng, x):
    dim = rng.randrange(x.ndim)
    size, before = x.shape[dim], (slice(None),) * dim
    start = rng.randrange(size)
    choices = [
        lambda: x[*before, start : start + rng.randrange(4)],
        lambda: x[*before, start :: rng.choice([-2, -1, 1, 2, 3])],
        lambda: x[*before, start - size, None],
        lambda: x[..., -1],
        lambda: x.transpose(0, dim),
        lambda: x.permute(rng.sample(range(x.ndim), x.ndim)),
        lambda: x.reshape(-1),
        lambda: x.detach(),
        lambda: x.expand(2, *x.shape),
        lambda: x.diagonal(rng.randint(-1, 1)) if x.ndim > 1 else x,
        lambda: x.unfold(dim, start + 1, rng.choice([1, start + 1])),
    ]
    return rng.choice(choices)()


def random_view(rng, x):
    for _ in range(rng.randrange(4)):
        x = random_step(rng, x) if x.ndim and x.numel() else x
    return x


@pytest.mark.parametrize("seed", range(4))
def test_random_checkpoints_keep_their_values_and_every_write_goes_as_far(seed, device):
    rng = random.Random(seed)
    for _ in range(80):
        shape = [rng.randint(1, 9) for _ in range(rng.randint(1, 3))]
        base = adept.arange(float(np.prod(shape)), device=device).reshape(shape).clone()
        tensors = []
        for _ in range(rng.randint(2, 5)):
            tensors.append(random_view(rng, rng.choice([base, *tensors])))
        original = {"tensors": tensors, "others": rng.sample(KEPT, 3)}
        loaded = reloaded(original)
        assert described(loaded) == described(original)
        for ours, theirs in zip(tensors, loaded["tensors"]):
            try:
                ours.add_(1000)
            except RuntimeError:  # its elements repeat
                continue
            theirs.add_(1000)
            assert described(loaded["tensors"]) == described(tensors)


def test_tensors_in_one_numpy_array_stay_tied():
    array, own = np.zeros((3, 4)), adept.zeros(2)
    parts = [*map(adept.from_numpy, (array[1:], array[:, 2], array.T, own.numpy()[1:])), own]
    loaded = reloaded(parts)
    for tensors in (parts, loaded):
        tensors[1].add_(1)
        tensors[4].add_(2)
    assert described(loaded) == described(parts) and loaded[3].item() == 2


@pytest.mark.parametrize(
    "parts",
    ["x[5]", "x[5], x[5]", "x[5:7], x[6:9]", "x[0], x[-1]", "x[:, 3], x[:, 500]",
     "x[:, 3], x[:9, 3]", "x.view(-1)[10:90], x.view(-1)[50:99]", "x.T[1:3], x.T[2]",
     "x[:, 1:3], x[:, 2:4]"],
)  # fmt: skip
def test_slices_leave_their_base_behind(parts):
    content = saved_bytes(list(eval(f"{parts},", {"x": adept.ones(1000, 1000)})))
    assert len(content) < 30_000
    for part in adept.load(io.BytesIO(content)):
        assert alias_of(part).storage.array.nbytes < 30_000


def tied_model(T):
    model = T.nn.Sequential(T.nn.Linear(2, 2), T.nn.Linear(2, 2))
    model[1].weight = model[0].weight
    return model


@pytest.mark.parametrize("keep_vars", [False, True])
def test_tied_weights_cross_to_pytorch_and_back(keep_vars, tmp_path, torch):
    import safetensors.torch

    path, ours, theirs = tmp_path / "file", tied_model(adept), tied_model(torch)
    adept.save(ours.state_dict(keep_vars=keep_vars), path)
    theirs.load_state_dict(safetensors.torch.load_file(path))
    assert theirs[1].weight.tolist() == ours[0].weight.tolist()
    theirs[0].reset_parameters()
    safetensors.torch.save_model(theirs, str(path), {"author": "me", "format": "pt"})
    state = adept.load(path)
    ours.load_state_dict(state)
    assert ours[1].weight.tolist() == theirs[0].weight.tolist()
    state["0.weight"].zero_()
    assert not state["1.weight"].any()


def test_a_note_is_no_tie_unless_it_names_a_tensor():
    arrays = {"pt": np.ones(1), "b": np.zeros(1)}
    content = safetensors.numpy.save(arrays, {"format": "pt", "b": "pt", "c": "b", "d": "c"})
    loaded = adept.load(io.BytesIO(content))
    assert {name: tensor.item() for name, tensor in loaded.items()} == {"b": 0, "c": 0, "pt": 1}
