"""The format is not tied to adept's engine: it holds a pass that PyTorch ran."""

import inspect

import numpy as np

import adept
from adept import viz
from adept.records.data import Data, DeviceName
from adept.records.ops import OpInfo
from adept.records.passes import Pass
from adept.records.scopes import ROOT_SCOPE, Place, Scope
from adept.records.sources import Site, Source
from adept.records.tables import Arrival, Call, StepRecord, TensorInfo, Value
from tests.records import files
from tests.viz.looking import card, cards, plain

OPS = {
    "linear": OpInfo(
        "linear",
        ("x", "weight", "bias"),
        formulas=("{grad} @ {weight}", "{grad}ᵀ @ {x}", "{grad}, summed over the batch"),
    ),
    "relu": OpInfo("relu", ("x",), elementwise=True, formulas=("{out} > 0",)),
    "mse_loss": OpInfo("mse_loss", ("input", "target")),
}


class Names(dict):
    name = statement = dict.__getitem__


def pass_through(torch, model, x, target):
    """A function mode sees the calls. Autograd's nodes say what each one's inputs receive."""
    root, seen, scopes = Place("Sequential"), [], [ROOT_SCOPE]
    places = {
        name: Place(type(layer).__name__, root, name) for name, layer in model.named_children()
    }

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if function.__name__ in OPS:
                caller = inspect.stack()[1]
                text = caller.code_context[0].strip()
                source = Source(file=caller.filename, line=caller.lineno, text=text)
                seen.append((OPS[function.__name__], args, result, Site(source, "", 0), scopes[-1]))
            return result

    outer = Scope(ROOT_SCOPE, root)
    for name, layer in model.named_children():
        layer.register_forward_pre_hook(lambda *_, at=places[name]: scopes.append(Scope(outer, at)))
        layer.register_forward_hook(lambda *_: scopes.append(ROOT_SCOPE))
    with Watching():
        loss = torch.nn.functional.mse_loss(model(x), target)

    names, values = Names(), {}

    def data(tensor):
        return Data(tensor.detach().numpy())

    def add(tensor, name, info=None):
        numbers = data(tensor)
        shape, dtype, cpu = tuple(tensor.shape), numbers.array.dtype, DeviceName("cpu")
        values[tensor] = Value(len(values), shape, dtype, cpu, tensor.requires_grad, numbers, info)
        names[values[tensor]] = name
        return values[tensor]

    add(x, "x"), add(target, "target")
    for name, parameter in model.named_parameters():
        layer, attribute = name.split(".")
        add(parameter, name, TensorInfo(place=Place("", places[layer], attribute)))
    calls = []
    for op, args, result, site, scope in seen:
        output = add(result, "loss" if result is loss else op.name)
        calls.append(Call(op, [values[a] for a in args], [output], site, scope, True, len(calls)))

    gradients, steps = {loss: torch.ones(())}, []
    for call, (_, args, result, *_) in reversed(list(zip(calls, seen))):
        wanted = {at: a for at, a in enumerate(args) if a.requires_grad}
        shares = torch.autograd.grad(result, list(wanted.values()), gradients[result], True)
        gradients.update(zip(wanted.values(), shares))
        sent = [
            Arrival(len(steps) + 1, data(share), call, at, tuple(share.shape))
            for at, share in zip(wanted, shares)
        ]
        steps.append(StepRecord(call, [data(gradients[result])], sent, {}))
    operands = (value for call in calls for value in (*call.inputs, *call.outputs))
    return loss, Pass(
        calls=calls,
        values=list(dict.fromkeys(operands)),
        roots=[values[loss]],
        names=names,
        seeds=[data(gradients[loss])],
        steps=steps,
        findings=[],
    )


def test_an_mlp(torch, tmp_path):
    torch.manual_seed(0)
    nn = torch.nn
    model = nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 2))
    loss, kept = pass_through(torch, model, torch.randn(4, 3), torch.randn(4, 2))
    kept.save(tmp_path / "mlp.adept")
    loaded = adept.load_pass(tmp_path / "mlp.adept")
    loss.backward()
    for name, parameter in model.named_parameters():
        np.testing.assert_array_equal(loaded.value(name), parameter.detach().numpy())
        np.testing.assert_array_equal(loaded.grad(name), parameter.grad.numpy())
    svg = viz.graph(loaded, depth=9).svg()
    assert svg == viz.graph(kept, depth=9).svg() and len(cards(svg)) == 10
    assert card(svg, "loss")["value_text"] == f"{loss.item():.4g}"
    panels = files.panels(loaded)
    step = plain(panels["backward:2"]["html"])
    assert "F.linear(input" in str(panels["listing:0"]["lines"])
    assert "linear.py" in step and "@ 2.weight" in step
    assert "Check this step" not in step and b"site-packages" not in files.as_bytes(kept)
