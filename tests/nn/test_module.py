import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import pytest

import adept
from adept import nn


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Sequential(nn.Linear(2, 2), nn.Tanh()) for _ in range(2)])
        self.head = nn.Linear(2, 2, bias=False)
        self.head.weight = self.blocks[0][0].weight
        self.register_buffer("count", adept.tensor(3))
        self.register_buffer("scale", adept.ones(2), persistent=False)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x) * self.scale


def name_of(tensor):
    return tensor._identity().place.path


def values(module):
    return {key: tensor.tolist() for key, tensor in module.state_dict().items()}


def test_a_tied_parameter_is_trained_once_and_saved_twice():
    model = Tied()
    own = [f"blocks.{i}.0.{name}" for i in (0, 1) for name in ("weight", "bias")]
    assert [name for name, _ in model.named_parameters()] == own
    assert list(model.state_dict()) == ["count", *own, "head.weight"]
    assert [name for name, _ in model.named_buffers(prefix="m")] == ["m.count", "m.scale"]
    assert model.get_parameter("head.weight") is model.get_submodule("blocks.0.0").weight


@pytest.mark.parametrize(
    "make", [lambda m: m, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_names_and_scopes_follow_the_tree(make):
    original = Tied()
    model = make(original)
    outer = nn.ModuleDict({"net": model})
    assert values(model) == values(original)
    assert model.head.weight is model.blocks[0][0].weight
    for name, tensor in [*outer.named_parameters(), *outer.named_buffers()]:
        assert name_of(tensor) == name
    assert name_of(original.count) == ("net.count" if model is original else "count")
    scopes = [step.scope for step in adept.Stepper(model(adept.ones(2)).sum())]
    assert scopes == ["", "net", "net.head", *(f"net.blocks.{i}.{j}" for i in "10" for j in "10")]


def test_a_copied_part_is_a_root_and_a_moved_part_is_renamed():
    model = Tied()
    assert name_of(copy.deepcopy(model.blocks[1])[0].bias) == "0.bias"
    other = nn.Sequential(model.blocks[1])
    assert name_of(other[0][0].bias) == "blocks.1.0.bias"
    model.blocks.insert(0, nn.Identity())
    assert name_of(other[0][0].bias) == "blocks.2.0.bias"
    model.last = model.blocks.pop(-1)
    assert name_of(other[0][0].bias) == "last.0.bias"
    assert name_of(nn.Sequential(*Tied().blocks[1:])[0][0].bias) == "0.0.bias"


def test_a_module_that_holds_its_owner_makes_no_circle_of_names():
    model = Tied()
    model.head.owner = model
    model.myself = model
    assert name_of(model.count) == "count"
    assert name_of(copy.deepcopy(model).blocks[1][0].bias) == "blocks.1.0.bias"


def test_a_model_dies_without_the_collector_while_its_graph_lives():
    gc.disable()
    try:
        model = Tied()
        output, dead = model(adept.ones(2)), weakref.ref(model.head)
        del model
        assert dead() is None and output.requires_grad
    finally:
        gc.enable()


def test_loading_frees_the_old_weights_without_the_collector():
    layer, state = nn.Linear(4, 4), nn.Linear(4, 4).state_dict()
    old = weakref.ref(layer.weight._array)
    gc.disable()
    try:
        layer.load_state_dict(state)
        assert old() is None
    finally:
        gc.enable()


def test_the_scope_ends_when_forward_raises():
    with pytest.raises(RuntimeError):
        Tied()(adept.ones(3))
    assert next(adept.Stepper(adept.tensor(1.0, requires_grad=True) * 2)).scope == ""


def test_to_keeps_parameters_and_moves_gradients(device):
    model = Tied()
    model(adept.ones(2)).sum().backward()
    weight, grad, before = model.head.weight, model.head.weight.grad.tolist(), values(model)
    assert model.to(device, adept.float64) is model
    assert model.head.weight is weight and weight.is_leaf and weight.requires_grad
    assert (name_of(weight), name_of(model.scale)) == ("blocks.0.0.weight", "scale")
    assert (weight.grad.tolist(), values(model), model.count.dtype) == (grad, before, adept.int64)
    for tensor in (weight, weight.grad, model.scale):
        assert (str(tensor.device), tensor.dtype) == (device, adept.float64)
    model(adept.ones(2, device=device, dtype=adept.float64)).sum().backward()
    assert weight.grad.flatten().tolist() == pytest.approx(
        [2 * g for row in grad for g in row], 1e-4
    )


def test_a_move_that_runs_out_of_memory_moves_nothing():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(100, 100))
    with adept.cuda.simulate(1, memory_limit=4096), pytest.raises(MemoryError):
        model.cuda()
    assert {str(parameter.device) for parameter in model.parameters()} == {"cpu"}


def test_loading_copies_values_and_keeps_parameters(device):
    model, source = Tied().to(device), Tied().double()
    weight, live = model.head.weight, model.state_dict()
    assert repr(model.load_state_dict(source.state_dict())) == "<All keys matched successfully>"
    assert values(model) == values(source)
    assert live["head.weight"].tolist() == weight.tolist()
    assert model.head.weight is weight and weight.dtype == adept.float32
    source.head.weight.data[0] = 9.0
    assert 9.0 not in weight.tolist()[0]
    model.load_state_dict(source.state_dict(), assign=True)
    assert model.head.weight.dtype == adept.float64 and model.head.weight.requires_grad


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: {k: s[k] for k in list(s)[:-1]}, "Missing key.*'head.weight'"),
        (lambda s: {**s, "extra": adept.ones(1)}, "Unexpected key.*'extra'"),
        (lambda s: {**s, "head.weight": adept.ones(3)}, r"head.weight.*\(3,\).*\(2, 2\)"),
        (lambda s: {**s, "head.weight": [1]}, "must be a tensor"),
        (lambda s: {"model": s, "epoch": 1}, r"Pass checkpoint\['model'\]"),
    ],
)
def test_a_failed_load_changes_nothing(spoil, message):
    model = Tied()
    before = values(model)
    with pytest.raises(RuntimeError, match=message):
        model.load_state_dict(spoil(Tied().state_dict()))
    assert values(model) == before


def test_extra_state_is_saved_and_loaded():
    class Labelled(nn.Linear):
        def get_extra_state(self):
            return {"label": self.label}

        def set_extra_state(self, state):
            self.label = state["label"]

    source, target = (nn.Sequential(Labelled(1, 1)) for _ in range(2))
    source[0].label = "cat"
    assert list(source.state_dict()) == ["0.weight", "0.bias", "0._extra_state"]
    target.load_state_dict(source.state_dict())
    assert target[0].label == "cat"


def test_a_lenient_load_reports_the_keys():
    layer = nn.Linear(1, 1)
    result = layer.load_state_dict({"bias": adept.ones(1), "other": 1}, strict=False)
    assert (*result, layer.bias.item()) == (["weight"], ["other"], 1)


def test_building_saving_and_moving_are_not_recorded():
    with adept.record() as trace:
        model = Tied().double()
        model.load_state_dict(model.state_dict())
        model.zero_grad(set_to_none=False)
    assert len(trace) == 0


def test_a_parameter_shares_values_but_not_history():
    source = adept.ones(2, requires_grad=True) * 2
    parameter = nn.Parameter(source)
    (parameter * 3).sum().backward()
    source.data[0] = 5
    assert (parameter.tolist(), parameter.grad.tolist()) == ([5, 2], [3, 3])
    assert parameter.is_leaf and type(parameter + 1) is adept.Tensor
    assert repr(parameter) == "Parameter containing:\ntensor([5., 2.], requires_grad=True)"


def test_zero_grad():
    layer = nn.Linear(1, 1)
    layer(adept.ones(1)).backward()
    grad = layer.bias.grad
    layer.zero_grad(set_to_none=False)
    assert layer.bias.grad is grad and grad.item() == 0
    layer.zero_grad()
    assert layer.bias.grad is None


def test_mistakes_are_explained():
    class Forgetful(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(1, 1)

    layer = nn.Linear(1, 1)
    for mistake, error, message in [
        (Forgetful, AttributeError, r"super\(\).__init__"),
        (nn.Module(), NotImplementedError, "forward"),
        (lambda: setattr(layer, "weight", adept.ones(1, 1)), TypeError, "nn.Parameter"),
        (lambda: setattr(layer, "train", nn.ReLU()), KeyError, "already has"),
        (lambda: layer.register_buffer("a.b", None), KeyError, "contain"),
        (lambda: layer.to(adept.int64), TypeError, "floating-point"),
        (lambda: layer.missing, AttributeError, "'Linear' object has no attribute 'missing'"),
        (lambda: nn.Sequential(nn.ReLU), TypeError, r"ReLU\(...\)"),
        (lambda: nn.Sequential([layer]), TypeError, "Unpack"),
        (lambda: nn.Sequential(layer)[1], IndexError, "out of range"),
        (lambda: nn.Parameter([1.0]), TypeError, "adept.tensor"),
    ]:
        with pytest.raises(error, match=message):
            mistake()
    assert list(layer.state_dict()) == ["weight", "bias"]


def containers(T):
    n = T.nn
    chain = n.Sequential(OrderedDict(a=n.ReLU(), b=n.Linear(1, 2), c=n.Tanh()))
    yield chain[1:]
    chain[0] = n.Sigmoid()
    yield chain.append(n.ELU())
    del chain[1]
    yield chain + n.Sequential(n.GELU())
    listed = n.ModuleList([n.ReLU(), n.ReLU(), n.Linear(1, 1)])
    listed += [n.Tanh()]
    listed.insert(1, n.ReLU())
    yield from (listed, listed[2:], listed.pop(-2), listed)
    named = n.ModuleDict({"z": n.Linear(1, 1), "a": listed})
    named.update([("b", n.ReLU())])
    yield from (named, named.pop("z"), named, named["a"][-1])
    yield n.ParameterList([T.ones(2, 3), n.Parameter(T.ones(1))]).append(T.ones(4))
    order = []
    n.Sequential(named, chain).apply(lambda module: order.append(module))
    yield from order


def test_containers_match_pytorch(torch):
    for ours, theirs in zip(containers(adept), containers(torch), strict=True):
        assert repr(ours) == repr(theirs).replace("torch.", "adept.")
        assert list(ours.state_dict()) == list(theirs.state_dict())
    ours, theirs = (T.nn.ParameterDict({"z": T.ones(1), "a": T.ones(2)}) for T in (adept, torch))
    assert list(ours.state_dict()) == list(theirs.state_dict())


def hooked(T, input_needs_grad):
    class Two(T.nn.Module):
        def forward(self, x, factor, shift=0):
            return x * self.weight * factor + shift, x + self.weight, "label"

    module, log = Two(), []
    module.weight = T.nn.Parameter(T.tensor(3.0))

    def note(*groups):
        log.append([[None if g is None else g.item() for g in group] for group in groups])

    def halve_inputs(module, grad_input, grad_output):
        note(grad_input, grad_output)
        return (grad_input[0] / 2, None) if input_needs_grad else None

    module.register_forward_pre_hook(lambda m, args: (args[0] + 1, args[1]))
    module.register_forward_pre_hook(
        lambda m, args, kwargs: ((args[0] * 2, 5), {"shift": 1}), with_kwargs=True, prepend=True
    )
    module.register_forward_hook(lambda m, args, out: (out[0] * 7, *out[1:]))
    module.register_forward_hook(lambda m, args, out: log.append("removed")).remove()
    module.register_full_backward_pre_hook(lambda m, grads: (grads[0] * 10, *grads[1:]))
    module.register_full_backward_hook(halve_inputs)
    x = T.tensor(2.0, requires_grad=input_needs_grad)
    first, second, _ = module(x, 4)
    (first + 2 * second).backward()
    note([first, x.grad, module.weight.grad])
    return log


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("input_needs_grad", [True, False])
def test_hooks_match_pytorch(input_needs_grad, torch):
    assert hooked(adept, input_needs_grad) == hooked(torch, input_needs_grad)


def test_only_always_call_hooks_hear_of_a_failure():
    layer, heard = nn.Linear(2, 2), []
    layer.register_forward_hook(lambda *_: heard.append("plain"))
    layer.register_forward_hook(lambda m, args, output: heard.append(output), always_call=True)
    with pytest.raises(RuntimeError):
        layer(adept.ones(3))
    assert heard == [None]


def test_an_assigned_buffer_is_registered_as_in_pytorch(torch):
    def members(T):
        module = T.nn.Module()
        module.kept = T.nn.Buffer(T.ones(2))
        module.passing = T.nn.Buffer(T.zeros(1), persistent=False)
        module.register_buffer("unsaved", T.nn.Buffer(T.ones(1)), persistent=False)
        module = copy.deepcopy(module).float().double()
        return list(module.state_dict()), [(k, b.tolist()) for k, b in module.named_buffers()]

    assert members(adept) == members(torch)
