"""A subclass's methods are called as in PyTorch, and a model changes whole or not at all."""

import itertools
import random

import pytest

import adept
from adept import nn
from tests.test_interrupts import interrupted

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

METHODS = """
    _apply _save_to_state_dict _load_from_state_dict state_dict load_state_dict to cpu float double
    half share_memory train eval apply zero_grad requires_grad_ extra_repr _get_name add_module
    register_module register_parameter register_buffer named_modules named_parameters named_buffers
    parameters _named_members
""".split()  # noqa: SIM905


def calls_made(T, action):
    """Which overrides in a parent and its child hear of `action`, and with what."""
    calls = []

    def spying(base):
        def spy(name):
            def method(self, *args, **kwargs):
                plain = [arg for arg in args if isinstance(arg, str | bool)]
                calls.append((base.__name__, name, len(args), plain, sorted(kwargs)))
                return getattr(base, name)(self, *args, **kwargs)

            return method

        return type(base.__name__, (base,), {name: spy(name) for name in METHODS})

    model = spying(T.nn.Sequential)(spying(T.nn.Linear)(1, 1))
    model[0].register_buffer("count", T.zeros(1))
    state = model.state_dict()
    calls.clear()
    eval(action, {"model": model, "state": state, "T": T})
    return calls


@pytest.mark.parametrize(
    "action",
    [
        "model.state_dict()", "model.load_state_dict(state)", "model.to(T.float64)", "model.cpu()",
        "model.half()", "model.float()", "model.double()", "model.share_memory()", "model.eval()",
        "model.apply(id)", "model.zero_grad()", "model.requires_grad_(False)", "repr(model)",
        "list(model.parameters())", "list(model.buffers())", "model.append(T.nn.ReLU())",
        "model.register_module('a', None)", "setattr(model, 'a', T.nn.ReLU())",
        "setattr(model[0], 'count', T.ones(1))", "setattr(model[0], 'bias', None)",
    ],
)  # fmt: skip
def test_overrides_are_called_as_in_pytorch(action, torch):
    assert sorted(calls_made(adept, action)) == sorted(calls_made(torch, action))


def test_a_childs_state_dict_adds_and_removes_keys():
    class Adapter(nn.Linear):
        def state_dict(self, destination=None, prefix="", keep_vars=False):
            state = super().state_dict(destination, prefix, keep_vars)
            state[prefix + "steps"] = adept.tensor(5)
            del state[prefix + "weight"]
            return state

    class Counter(nn.Module):
        def state_dict(self, **ignored):
            return {"count": 3}

    keys = list(nn.Sequential(Adapter(1, 1), Counter()).state_dict())
    assert keys == ["0.bias", "0.steps", "1.count"]


def test_an_old_checkpoint_is_converted_by_its_version():
    class Old(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(1, 1)

    class New(nn.Module):
        _version = 2

        def __init__(self):
            super().__init__()
            self.head = nn.Linear(1, 1)

        def _load_from_state_dict(self, state_dict, prefix, local_metadata, *rest):
            self.loaded_version = local_metadata["version"]
            for key in list(state_dict) if self.loaded_version < 2 else ():
                state_dict[key.replace(".fc.", ".head.")] = state_dict.pop(key)
            super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest)

    for source in (Old(), New()):
        model, state = nn.Sequential(New()), nn.Sequential(source).state_dict()
        keys = list(state)
        model.load_state_dict(state, assign=True)
        assert model[0].loaded_version == source._version
        assert [p.item() for p in model.parameters()] == [p.item() for p in source.parameters()]
        assert (list(state), state._metadata["0"]) == (keys, {"version": source._version})


class Cached(nn.Linear):
    """It keeps state in every way that a subclass can."""

    def __init__(self):
        super().__init__(2, 2)
        self.register_buffer("count", adept.zeros(2))
        self.masks, self.total, self.stream = [adept.ones(2)], adept.zeros(()), random.Random(0)

    def _apply(self, fn, recurse=True):
        self.masks[0] = fn(self.masks[0])
        super()._apply(fn, recurse)
        self.total = fn(self.total)
        return self

    def _load_from_state_dict(self, *args):
        super()._load_from_state_dict(*args)
        self.total.copy_(self.weight.detach().sum())
        self.was_loaded = True

    def get_extra_state(self):
        return self.seed if hasattr(self, "seed") else 0

    def set_extra_state(self, seed):
        self.seed = seed
        self.stream.seed(seed)


def make_model():
    adept.manual_seed(0)
    model = nn.Sequential(Cached(), nn.Linear(2, 2))
    model[1].bias = nn.Parameter(model[1].weight.detach()[0])
    model[1].register_buffer("count", model[0].count)
    model(adept.ones(2)).sum().backward()
    return model


def condition(model):
    first, last = model
    tensors = [*model.parameters(), *model.buffers(), *first.masks, first.total]
    tensors += [p.grad for p in model.parameters() if p.grad is not None]
    shares = [getattr(t._alias, "storage", t) for t in (last.weight, last.bias)]
    return repr(
        [
            [(t.dtype, t.device, t.is_shared(), t.requires_grad, t.tolist()) for t in tensors],
            (shares[0] is shares[1], first.count is last.count, hasattr(first, "was_loaded")),
            hash(first.stream.getstate()[1]),
        ]
    )


def sevens():
    state = make_model().state_dict()
    return {key: 7 if "extra" in key else adept.full_like(state[key], 7) for key in state}


def test_overrides_see_and_extend_what_super_did(device):
    model = make_model().to(device, adept.float64)
    model.load_state_dict(sevens())
    assert model[0].total.item() == 28 and model[0].count is model[1].count
    for tensor in (model[0].total, model[0].masks[0], model[0].count):
        assert (tensor.dtype, str(tensor.device)) == (adept.float64, device)


CHANGES = {
    "load": lambda model, state: model.load_state_dict(state),
    "assign": lambda model, state: model.load_state_dict(state, assign=True),
    "double": lambda model, state: model.double(),
    "_apply": lambda model, state: model._apply(lambda tensor: tensor * 2),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_ctrl_c_leaves_a_change_whole_or_not_done(change):
    outcomes, state, model = set(), sevens(), make_model()
    before = condition(model)
    for moment in itertools.count():
        error = interrupted(lambda model=model: change(model, state), moment)
        outcomes.add(now := condition(model))
        if not error:
            break
        model = model if now == before else make_model()
    assert len(outcomes) == 2 and outcomes == {before, now}


def test_ctrl_c_while_a_failed_load_is_undone_changes_nothing():
    model, state = make_model(), {**sevens(), "other": 1}
    before = condition(model)
    with pytest.raises(RuntimeError, match="Unexpected key"):
        for moment in itertools.count():
            interrupted(lambda: model.load_state_dict(state), moment)
            assert condition(model) == before
    assert condition(model) == before


@pytest.mark.parametrize("change", [*CHANGES, "share_memory"])
@pytest.mark.parametrize("shared", [False, True])
def test_an_override_that_raises_changes_nothing(change, shared):
    def refuse(*args):
        raise OSError("refused")

    model = make_model().share_memory() if shared else make_model()
    live, before = model[0].weight.detach(), condition(model)
    model[1]._apply = model[1]._load_from_state_dict = refuse
    with pytest.raises(OSError, match="refused"):
        CHANGES.get(change, lambda *_: model.share_memory())(model, sevens())
    assert condition(model) == before
    live.zero_()
    assert not model[0].weight.any()


@pytest.mark.parametrize("change", ["load", "share_memory"])
def test_a_failed_change_leaves_a_weight_shared_with_numpy(change):
    model = make_model()
    array, before = model[0].weight.numpy(), condition(model)
    model[1]._apply = model[1]._load_from_state_dict = lambda *args: 1 / 0
    with pytest.raises(ZeroDivisionError):
        CHANGES.get(change, lambda *_: model.share_memory())(model, sevens())
    assert condition(model) == before
    array[...] = 0
    assert not model[0].weight.any()


def test_a_model_can_load_its_own_values_in_another_order():
    model = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
    before, state = [p.item() for p in model.parameters()], model.state_dict()
    model.load_state_dict(dict(zip(state, [*state.values()][2:] + [*state.values()][:2])))
    assert [p.item() for p in model.parameters()] == before[2:] + before[:2]


def test_keys_that_no_module_takes_are_unexpected():
    model = nn.ModuleDict({"absent": None})
    state = dict.fromkeys([0, "absent.weight", "absent", "_extra_state"], adept.ones(1))
    assert model.load_state_dict(state, strict=False).unexpected_keys == list(state)


def test_moving_leaves_parameters_without_a_storage_unless_one_is_shared():
    layer, flat = nn.Linear(1, 1, bias=False).double(), adept.ones(1, 1)
    assert layer.weight._alias is None
    layer._apply(lambda tensor: flat)
    flat.add_(1)
    assert layer.weight.item() == 2


@pytest.mark.parametrize(
    ("layer", "method", "shapes"),
    [
        ("Conv1d(2, 2, 1)", "_conv_forward", [(1, 2, 3)]),
        ("Conv2d(2, 2, 1)", "_conv_forward", [(1, 2, 3, 3)]),
        ("BatchNorm1d(2)", "_check_input_dim", [(3, 2)]),
        ("InstanceNorm1d(2)", "_check_input_dim", [(3, 2, 3)]),
        ("TransformerEncoderLayer(2, 1, 2)", "_sa_block", [(3, 2)]),
        ("TransformerEncoderLayer(2, 1, 2)", "_ff_block", [(3, 2)]),
        ("TransformerDecoderLayer(2, 1, 2)", "_sa_block", [(3, 2), (4, 2)]),
        ("TransformerDecoderLayer(2, 1, 2)", "_mha_block", [(3, 2), (4, 2)]),
        ("TransformerDecoderLayer(2, 1, 2)", "_ff_block", [(3, 2), (4, 2)]),
    ],
)
def test_a_layer_calls_the_steps_that_pytorch_lets_a_subclass_replace(layer, method, shapes, torch):
    def calls(T):
        module, heard = eval(f"T.nn.{layer}"), []
        usual = getattr(module, method)

        def spy(*args, **kwargs):
            heard.append(([tuple(getattr(arg, "shape", [arg])) for arg in args], kwargs))
            return usual(*args, **kwargs)

        setattr(module, method, spy)
        module(*map(T.ones, shapes))
        return heard

    assert calls(adept) == calls(torch) != []
