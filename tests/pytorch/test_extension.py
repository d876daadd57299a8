"""`%load_ext adept.pytorch`."""

import pytest
import torch

from tests.viz.conftest import close_widgets, shell  # noqa: F401
from tests.viz.looking import all_text, card
from tests.viz.shell import magic, run

SETUP = """
%load_ext adept.pytorch
import torch
from torch import nn
model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
x = torch.randn(5, 3)
"""


@pytest.fixture
def notebook(shell):  # noqa: F811
    shell.run_line_magic("unload_ext", "adept")
    run(shell, SETUP)
    return shell


def test_a_pass_is_the_same_before_backward_and_after_the_update(notebook):
    run(notebook, "loss = model(x).square().mean()")
    before = magic(notebook, "%graph loss -d 9").svg()
    run(notebook, "loss.backward()\noptimizer.step()\noptimizer.zero_grad()")
    assert magic(notebook, "%graph loss -d 9").svg() == before
    assert magic(notebook, "%graph -d 9").svg() == before
    assert magic(notebook, "%backward loss").steps == 5


def test_both_engines_are_recorded_side_by_side(notebook):
    run(notebook, "model(x).sum().backward()\nw = adept.ones(2, requires_grad=True)")
    run(notebook, "own = w.exp().sum()\nown.backward()")
    assert card(magic(notebook, "%graph").svg(), "own")["value_text"] == "5.437"


@pytest.mark.parametrize(
    "mistake, op",
    [
        ("h @ h", "matmul"),
        ("h.view(7)", "torch.view"),
        ("nn.Linear(9, 1)(h)", "linear"),
        ("nn.BatchNorm2d(4)(h)", "BatchNorm2d"),
        ("h.add_(x)", "add"),
    ],
)
def test_graph_after_an_error_shows_the_way_to_it(notebook, capsys, mistake, op):
    run(notebook, "h = model[0](x).relu()")
    error = notebook.run_cell(f"y = {mistake}", store_history=True).error_in_exec
    assert "adept/pytorch" not in capsys.readouterr().out
    svg = magic(notebook, "%graph -d 9").svg()
    assert f'data-op="{op}"' in svg and type(error).__name__ in all_text(svg)
    assert "relu · 5×4" in all_text(svg) and capsys.readouterr().out == ""


@pytest.mark.parametrize("damage", [torch._C._pop_torch_function_stack, None])
def test_the_mode_is_put_right_before_each_cell(notebook, damage):
    if damage is None:
        torch._C._push_on_torch_function_stack(torch._C._get_function_stack_at(0))
    else:
        damage()
    run(notebook, "loss = model(x).sum()")
    assert torch._C._len_torch_function_stack() == 1
    assert magic(notebook, "%backward loss").steps == 4


def test_unloading_stops_only_pytorchs_recording_and_it_can_start_again(notebook):
    run(notebook, "%unload_ext adept.pytorch\nloss = model(x).sum()")
    assert torch._C._len_torch_function_stack() == 0
    assert "SumBackward0" in magic(notebook, "%graph loss").svg()
    run(notebook, "%load_ext adept.pytorch\n%unload_ext adept\n%load_ext adept.pytorch")
    assert "Backward0" not in magic(notebook, "%graph model(x).sum()").svg()


@pytest.mark.parametrize(
    "last_line", ["", "adept.ones(1, requires_grad=True).exp()", "shown = %graph"]
)
def test_a_bare_magic_opens_the_last_turn_of_a_long_loop(notebook, last_line):
    loop = """
for turn in range(40):
    optimizer.zero_grad()
    loss = model(x).mean() * 0 + turn
    loss.backward()
    optimizer.step()
"""
    names = run(notebook, loop + last_line)
    shown = names["shown"] if "%graph" in last_line else magic(notebook, "%graph")
    assert card(shown.svg(), "loss")["value_text"] == "39"
