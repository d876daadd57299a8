"""`wrt=` shows forward mode on the same picture."""

import itertools

import numpy as np
import pytest
from IPython.core.error import UsageError

import adept
from adept import nn, viz
from adept.nn import functional as F
from adept.records.data import NOT_KEPT
from tests.viz.looking import all_text, ask, card, plain, request, scene, value_number
from tests.viz.shell import magic, run
from tests.viz.test_lesson_figures import edge_labels, mazur, survey
from tests.viz.test_lines import FORMS, ON_TENSORS, leaf, on_host, random_program
from tests.viz.test_table import compiled, saved, traces

pytestmark = pytest.mark.usefixtures("recording")


def tangent(root, **options):
    model = viz.graph(root, **options)._shown.model
    return on_host(model.tangents.of(model.record.roots[0]))


def said(view, step):
    return plain(ask(view, f"forward:{step}")["html"])


def test_the_surveys_tangents():
    y = survey()
    by_x1, by_x2 = (viz.graph(y, wrt=name).svg() for name in ("x1", "x_2"))
    names = "x1", "x_2", "v1", "v2", "v3", "v4", "y"
    assert [card(by_x1, name)["tangent_text"] for name in names] == [
        "1",
        "0",
        "0.5",
        "5",
        "0",
        "5.5",
        "5.5",
    ]
    assert card(by_x2, "y")["tangent_text"] == "1.716" and "grad" not in all_text(by_x2)
    assert sorted(edge_labels(by_x1)) == sorted(["0.5", "5", "0", "0", "0.5", "5", "5.5", "0"])
    midway = viz.graph(y, 2, wrt="x1").svg()
    assert [card(midway, name)["tangent_text"] for name in ("v2", "v3")] == ["5", "pending"]
    assert "tangent 5.5" in viz.graph(y, wrt="x1").to_graphviz().source


def test_each_step_has_its_formula_and_numbers(tmp_path):
    view = viz.backward(survey(), wrt="x1")
    assert "ẋ₁ = 1" in said(view, 0)
    assert "v̇₁ = ẋ₁ / x₁ = 1 / 2 = 0.5" in said(view, 1)
    assert "v̇₂ = ẋ₁ × x₂ + x₁ × ẋ₂ = 1 × 5 + 2 × 0 = 5" in said(view, 2)
    assert "ẏ = v̇₄ − v̇₃ = 5.5 − 0 = 5.5" in said(view, 5) and "∂y/∂x₁ = 5.5" in said(view, 5)
    inspected = ask(view, f"inspect:{value_number(view, 'v2')}")["forward"]["origin"]
    assert "tangent 5" in plain(inspected)
    slides = viz.graph(survey(), wrt="x1").save_steps(tmp_path)
    assert "v̇₂ = ẋ₁ × x₂ + x₁ × ẋ₂" in all_text(slides[2].read_text())


def test_the_table_has_each_tangent_beside_its_value(tmp_path):
    _, tangents = traces(viz.graph(survey(), wrt="x1"), tmp_path)
    assert tangents[:4] == [
        *(("ẋ₁", "1"), ("ẋ₂", "0"), ("v̇₁ = ẋ₁ / x₁", "0.5"), ("v̇₂ = ẋ₁ × x₂ + x₁ × ẋ₂", "5"))
    ]
    _, blanks = traces(viz.graph(survey(), wrt="x1", blank=True), tmp_path)
    assert blanks[2] == ("v̇₁ = ∂v₁/∂x₁ × ẋ₁", "")
    figure = viz.graph(mazur(), wrt="W2[0, 0]", steps="lines")
    assert "0.08217" in compiled(saved(figure, tmp_path, "tex"), tmp_path)[0]


def test_a_line_of_tensors_has_its_ops_formulas_in_one():
    view = viz.backward(mazur(), wrt="W1[0, 0]", steps="lines")
    assert "ḣ = (Ẇ₁ @ x) ⊙ h ⊙ (1 − h)" in said(view, 1)


def test_a_branch_that_is_not_taken_has_no_say():
    x = leaf([-1.0, 4.0])
    assert tangent(adept.where(x > 0, x.sqrt(), x).sum(), wrt=x, tangent=[1, 1]) == 1.25


def test_the_widget_can_turn_to_reverse_mode():
    view = viz.backward(survey(), wrt="x1")
    assert scene(view)["mode"] == "forward"
    request(view, kind="mode", mode="backward")
    assert "Back through y" in plain(ask(view, "backward:1")["html"])


@pytest.mark.parametrize("steps", ["ops", "lines"])
def test_tangents_follow_a_changed_input(steps):
    x1, x2 = leaf(2.0), leaf(5.0)
    y = x1.log() + x1 * x2 - x2.sin()
    view = viz.backward(y, wrt=x1, steps=steps)
    view.set("x1", 4.0)
    assert "∂y/∂x₁ = 5.25" in said(view, view.steps)


def test_a_worksheet_has_no_tangents(tmp_path):
    figure = viz.graph(survey(), wrt="x1", blank=True)
    for text in (figure.svg(), *(path.read_text() for path in figure.save_steps(tmp_path))):
        assert "5.5" not in all_text(text)


def test_an_element_or_a_direction():
    W, x = leaf([[1.0, 2.0], [3.0, 4.0]]), adept.tensor([5.0, 7.0]).double()
    y = (W @ x).sum() + W[0, 1] ** 2
    for wrt in (W[0, 1], W[0][1], W.T[1, 0], "W[0, 1]", "W[0,-1]"):
        assert tangent(y, wrt=wrt) == 11
    for direction in (adept.eye(2), np.eye(2), [[1, 0], [0, 1]]):
        assert tangent(y, wrt=W, tangent=direction) == 12
    assert tangent(mazur(), wrt="W2[0, 0]") == pytest.approx(0.082167041)


def test_a_root_of_any_shape_and_a_start_in_the_middle():
    t = leaf(2.0)
    u = t * 3
    curve = adept.stack([u * u, t.sin()])
    np.testing.assert_allclose(tangent(curve, wrt=t), [36, np.cos(2)])
    np.testing.assert_allclose(tangent(curve, wrt=u), [12, 0])
    s = ((inner := t * 3) + 1).log()
    assert tangent(s, wrt=inner, steps="lines") == pytest.approx(1 / 7)


def test_a_linear_op_is_its_own_derivative():
    W, x = leaf([[1.0, 2.0], [3.0, 4.0]]), leaf([0.5, 1.0])
    z = W @ x
    p = z.softmax(0)
    y = p.sum()
    view = viz.backward(y, wrt=W[0, 1])
    assert "Ẇ = 1 at [0, 1], 0 elsewhere" in said(view, 0)
    assert "ż = Ẇ @ x + W @ ẋ" in said(view, 1) and "ẏ = sum(ṗ)" in said(view, 3)
    assert "ṗ = ∂p/∂z @ ż" in said(view, 2)


def test_an_infinite_slope_matters_only_where_something_moves():
    x = leaf([0.0, 4.0])
    assert tangent(x.sqrt().sum(), wrt=x[1]) == 0.25


def test_after_backward_and_an_update_and_from_a_file(tmp_path):
    x = leaf(3.0)
    y = x * x
    y.backward()
    kept = adept.capture(y)
    with adept.no_grad():
        x -= 1
    kept.save(path := tmp_path / "y.adept")
    assert tangent(y, wrt=x) == tangent(kept, wrt=x) == tangent(path, wrt="x") == 6
    with pytest.raises(ValueError, match="only by name"):
        viz.graph(path, wrt=x)


def test_what_cannot_be_followed_is_refused():
    class Twice(adept.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad * 2)

    W, a, c = leaf([[1.0, 2.0], [3.0, 4.0]]), leaf(1.0), adept.tensor(2.0)
    y = (W * c).sum() + Twice.apply(a)
    assert tangent(y, wrt=W[0, 0]) == 2
    for options, error, message in [
        ({"wrt": W}, ValueError, r"as in wrt=W\[0, 0\], or a tangent="),
        ({"wrt": W[0]}, ValueError, "wrt has 2 elements of W"),
        ({"wrt": "W[2, 0]"}, ValueError, "not one element of W"),
        ({"wrt": "w"}, ValueError, "No tensor in this pass is called 'w'"),
        ({"wrt": leaf(1.0)}, ValueError, "not in the graph of y"),
        ({"wrt": c}, ValueError, "does not require grad"),
        ({"wrt": 2.0}, TypeError, "a tensor or its name"),
        ({"wrt": W, "tangent": [1, 2]}, ValueError, r"tangent has shape \(2,\)"),
        ({"wrt": W, "tangent": "up"}, TypeError, "a tensor or numbers"),
        ({"wrt": W[0, 0], "tangent": 1}, ValueError, "not both"),
        ({"tangent": 1}, TypeError, "goes with wrt="),
        ({"wrt": a}, RuntimeError, "does not run a custom Function"),
    ]:
        with pytest.raises(error, match=message):
            viz.graph(y, **options)


def test_a_pass_that_lacks_numbers_is_refused():
    x = leaf(2.0)
    y = (x * x).sin()
    record = adept.capture(y)
    record.steps[0].kept = False
    with pytest.raises(RuntimeError, match="Too little of this pass was kept"):
        viz.graph(record, wrt="x")
    record = adept.capture(y)
    record.calls[1].inputs[0].data, record.calls[1].seen = NOT_KEPT, None
    with pytest.raises(RuntimeError, match=r"through y \(sin\), as its operands were not kept"):
        viz.graph(record, wrt="x")


def test_the_magics(shell):
    run(shell, "W = adept.ones(2, 2, requires_grad=True)\ny = (W * 3).sum()")
    run(shell, "adept.capture(y).save('y.adept')")
    for line in ("y --wrt W[0, 1]", "y --wrt 'W[0, 1]'", "y.adept --wrt W[0, 1]"):
        assert card(magic(shell, f"%graph {line}").svg(), "y")["tangent_text"] == "3"
    assert "= 6" in said(magic(shell, "%backward y --wrt W --tangent adept.eye(2)"), 2)
    with pytest.raises(UsageError, match="follows one direction"):
        magic(shell, "%graph y --wrt W")


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_agree_with_reverse_mode_and_finite_differences(seed):
    has_cuts = seed % 3 == 0  # finite differences see through them, and through float32's rounding
    forms = [x for x in FORMS + ON_TENSORS if has_cuts or not ("detach" in x or "float" in x)]
    program, inputs = random_program(seed, forms)
    leaves = [leaf(each) for each in inputs]
    y = program(*leaves)
    gradients = adept.autograd.grad(y, leaves, retain_graph=True, allow_unused=True)
    for at in (at for at, each in enumerate(gradients) if each is not None):
        direction = np.random.default_rng(at).normal(size=inputs[at].shape)
        steps = ("ops", "lines")[(seed + at) % 2]
        found = tangent(y, wrt=leaves[at], tangent=direction, steps=steps)
        expected = (np.asarray(gradients[at].tolist()) * direction).sum()
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-6)
        ends = [
            program(
                *(leaf(x + h * direction if n == at else x) for n, x in enumerate(inputs))
            ).item()
            for h in (1e-6, -1e-6)
        ]
        assert has_cuts or found == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-4, abs=1e-5)
    view = viz.backward(y, wrt=leaves[at], tangent=direction, steps=steps)
    assert all(said(view, step) for step in range(view.steps + 1))


@pytest.mark.parametrize("steps", ["ops", "lines"])
def test_a_model(steps):
    adept.manual_seed(0)
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Flatten(2), nn.Dropout(0.2)
    model = nn.Sequential(*layers, nn.TransformerEncoderLayer(4, 2, 8), nn.Flatten()).double()
    loss = F.cross_entropy(model(adept.randn(3, 1, 6, 6).double()), adept.tensor([0, 1, 2]))
    (gradient,) = adept.autograd.grad(loss, weight := model[0].weight, retain_graph=True)
    found = tangent(loss, wrt=weight[1, 0, 2, 1], steps=steps)
    assert found == pytest.approx(gradient[1, 0, 2, 1].item())
    view = viz.backward(loss, wrt=weight[1, 0, 2, 1], steps=steps)
    assert all(said(view, step) for step in range(view.steps + 1))


@pytest.mark.parametrize("name", ["max", "min", "median", "amax", "sort", "cumsum"])
@pytest.mark.parametrize("values", [*itertools.permutations([1.0, 2.0, 3.0]), (1.0, 2.0)])
def test_only_a_linear_op_is_applied_to_a_tangent(name, values):
    x = adept.tensor(values, requires_grad=True)
    for dim in [(0,)] + [()] * (name != "cumsum"):
        y = getattr(x, name)(*dim)
        y = y[0] if isinstance(y, tuple) else y
        table = str(viz.graph(y, wrt=x, tangent=adept.ones_like(x)).table())
        assert (f"{name}(ẋ" in table) == (name == "cumsum")


def test_a_constant_that_is_written_into_has_a_tangent_of_zero():
    x = adept.tensor(2.0, requires_grad=True)
    z = adept.ones(2)
    z[0] = x
    assert "ż⁽²⁾ = 0 with [0] = ẋ" in str(viz.graph(z.sum(), wrt=x).table())
