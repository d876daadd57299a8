"""The rows listed for an element of a gradient add up to that element."""

import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import adept
from adept.nn import functional as F
from adept.viz.model.view_model import ViewModel
from tests.records.files import ask
from tests.support.passes import pass_from
from tests.viz.looking import number, plain

pytestmark = pytest.mark.usefixtures("recording")


class Triple(adept.autograd.Function):
    forward = staticmethod(lambda ctx, x: 3 * x)
    backward = staticmethod(lambda ctx, grad: 3 * grad)


def unrolled(w, turns):
    h = w.new_ones(2, 3)
    for _ in range(turns):
        h = (h @ w).tanh() + 0.5 * h
    return h


def hooked(w):
    w.register_hook(lambda gradient: gradient * 3)
    w.register_hook(lambda gradient: gradient.clamp(-0.1, 0.1))
    return w @ w


def factored(w):
    return adept.cat([each.flatten() for each in adept.linalg.svd(w)]).exp()


def terms_of(loss, tensor, element, stage=None):
    tensor.name = "w"
    model = ViewModel(pass_from(loss))
    (value,) = (each for each in model.flow.arrivals if model.name(each) == "w")
    stage = stage or model.flow.final_stage(value)
    return ask(model, f"terms:{model.value_ids[value]}:{stage}:{element}")["html"]


def amounts(markup):
    """Those of the rows that count, and the total."""
    body = ET.fromstring(f"<p>{markup}</p>").find(".//tbody")
    rows = [row for row in body if row.get("class") not in ("adept-sender", "adept-subtotal")]
    *listed, total = (number(row[-1].text) for row in rows)
    return listed, total


@pytest.mark.parametrize(
    "function",
    [
        lambda w: w.mean(0),
        lambda w: w * w,
        lambda w: w.exp() + w.sin(),
        lambda w: F.conv2d(adept.randn(2, 1, 6, 6, device=w.device), w[None, None]),
        lambda w: F.conv2d(adept.randn(2, 1, 6, 6, device=w.device), w.view(1, 1, 3, 3)) * w[0, 1],
        lambda w: adept.randn(30, 3, device=w.device) @ w,
        lambda w: unrolled(w, 6),
        lambda w: unrolled(w, 20),
        hooked,
        lambda w: Triple.apply(w) * w,
        lambda w: w.max(1).values,
        lambda w: w.slogdet().logabsdet,
        lambda w: w.softmax(1),
    ],
)
def test_the_rows_add_up_to_the_element(function, device):
    adept.manual_seed(0)
    w = adept.randn(3, 3, device=device, requires_grad=True)
    loss = function(w).square().sum()
    found = [amounts(terms_of(loss, w, element)) for element in range(9)]
    loss.backward()
    for (listed, total), real in zip(found, w.grad.flatten().tolist()):
        assert total == pytest.approx(real, 1e-3)
        assert abs(sum(listed) - total) <= 1e-3 * np.abs(listed).sum()


def test_each_result_of_an_op_gives_its_terms():
    adept.manual_seed(0)
    w = adept.randn(3, 3, dtype=adept.float64, requires_grad=True)
    markup = terms_of(factored(w).sum(), w, 1)
    listed, total = amounts(markup)
    assert sum(listed) == pytest.approx(total, abs=1e-3 * np.abs(listed).sum())
    assert markup.count("<td>×</td>") == 9 + 3 + 9 and "rounding" not in markup


def test_uses_hooks_and_the_total_are_named():
    w = adept.tensor([1.0, 2.0], requires_grad=True)

    def halve(gradient):
        return gradient / 2

    w.register_hook(halve)
    a = w * 3
    b = w * 5
    loss = (a + b).sum()
    assert plain(terms_of(loss, w, 1)) == (
        "∂loss/∂w[1] = 4 at upstream factor term From step 3 : b = w * 5 [1] 1 × 5 = 5 "
        "From step 4 : a = w * 3 [1] 1 × 3 = 3 The hook halve changed 8 to 4 −4 total 4"
    )
    assert re.search(r"= 5 so far .* total so far 5$", plain(terms_of(loss, w, 1, stage=1)))


def test_a_seed_is_a_term():
    w = adept.tensor([1.0, 2.0], requires_grad=True)
    model = ViewModel(pass_from(w * 2, adept.tensor([3.0, 4.0])))
    question = f"terms:{model.value_ids[model.record.roots[0]]}:1:1"
    assert plain(ask(model, question)["html"]).endswith("The seed 4 total 4")
