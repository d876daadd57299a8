"""What `.grad` held before a pass is shown beside what the pass added."""

import pytest

import adept
from adept import nn, viz
from adept.records.data import summary_of
from tests.capturing.test_summaries import AMPLE, TINY, recording
from tests.records.files import everything, reloaded
from tests.viz.looking import all_text, ask, card, plain, value_number


def origin(view, name):
    return plain(ask(view, f"inspect:{value_number(view, name)}")["origin"][-1][1])


def priors(record):
    return {record.title(value): value.prior for value in record.values if value.prior}


def test_a_second_backward():
    w = adept.tensor(3.0, requires_grad=True)
    with adept.record():
        for _ in range(2):
            loss = w * w
            loss.backward()
    w.grad = None
    kept = adept.capture(loss)
    assert ".grad already had 6" in card(viz.graph(kept).svg(), "w")["text"]
    assert origin(viz.backward(kept), "w").endswith("6 already in .grad 6 .grad after this pass 12")
    assert everything(reloaded(kept)) == everything(kept)


def test_a_look_says_what_is_there_and_adds_nothing():
    w = adept.tensor(3.0, requires_grad=True)
    (w * 5).backward()
    kept = reloaded(adept.capture(w * w))
    assert ".grad holds 5" in card(viz.graph(kept).svg(), "w")["text"]
    assert origin(viz.backward(kept), "w").endswith("in .grad now; looking adds nothing 5")


@pytest.mark.parametrize(
    ("clear", "is_known"),
    [
        (lambda layer: layer.zero_grad(), True),
        (lambda layer: layer.zero_grad(set_to_none=False), True),
        (lambda layer: adept.optim.SGD(layer.parameters()).zero_grad(set_to_none=False), True),
        (lambda layer: layer.weight.grad.zero_(), True),
        (lambda layer: layer.weight.grad.data.zero_(), True),
        (lambda layer: layer.weight.grad.mul_(0), False),
    ],
)
def test_a_cleared_grad_is_not_shown_and_mostly_not_held(clear, is_known, device):
    layer = nn.Linear(3, 2, bias=False).to(device)
    with recording(AMPLE) as log:
        layer(adept.ones(3).to(device)).sum().backward()
        clear(layer)
        loss = layer(adept.ones(3).to(device)).sum()
        loss.backward()
    assert not (is_known and log.passes[-1].priors)
    assert priors(adept.capture(loss)) == {}


def test_a_grad_of_which_a_part_was_cleared():
    w = adept.ones(3, requires_grad=True)
    with adept.record():
        w.sum().backward()
        w.grad[:2].zero_()
        loss = (w * 2).sum()
        loss.backward()
    before, after = priors(adept.capture(loss))["w"]
    assert (before.array.tolist(), after.array.tolist()) == ([0, 0, 1], [2, 2, 3])


def test_only_a_pass_that_adds_to_grad_has_a_prior():
    w, v = (adept.tensor(3.0, requires_grad=True) for _ in range(2))
    (w * v).backward()
    with adept.record():
        asked, limited = w * v, w * v
        adept.autograd.grad(asked, w)
        limited.backward(inputs=[v])
    assert priors(adept.capture(asked)) == {} and list(priors(adept.capture(limited))) == ["v"]


def test_a_gradient_manager_and_a_watch():
    layer = nn.Linear(1, 1, bias=False)
    manager = adept.autograd.GradManager().attach(list(layer.parameters()))
    with adept.record(), viz.watch(layer) as watch:
        for _ in range(3):
            with manager:
                loss = layer(adept.tensor([2.0])).sum()
                manager.backward(loss)
    for record in (adept.capture(loss), watch.graph()._shown.model.record):
        ((before, after),) = priors(record).values()
        assert (before.array.item(), after.array.item()) == (4, 6)
    watch.close()


@pytest.mark.parametrize("retain_graph", [False, True])
def test_a_large_prior_keeps_a_summary(retain_graph):
    layer = nn.Linear(96, 96)
    with recording(TINY) as log:
        for _ in range(3):
            loss = layer(adept.ones(96)).sum()
            loss.backward(retain_graph=retain_graph)
        layer.zero_grad()
        log.trim()
    assert log.nbytes < 3 * layer.weight.nbytes
    kept = reloaded(adept.capture(loss))
    before, after = priors(kept)["weight"]
    assert not before.is_whole and (summary_of(before).mean, summary_of(after).mean) == (2, 3)
    assert ".grad was not cleared" in all_text(viz.graph(kept).svg())
