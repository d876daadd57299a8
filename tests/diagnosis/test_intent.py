"""Parameters that rightly get no gradient, each beside the fault that looks most like it."""

import pytest

import adept
from adept import nn
from adept.nn import functional as F
from tests.diagnosis.helpers import Net, assert_healthy, mlp, only, recorded_or_not

COMPARISONS = {
    "mse_loss": F.mse_loss,
    "by hand": lambda ours, theirs: ((ours - theirs) ** 2).mean(),
    "kl_div": lambda a, b: F.kl_div(a.log_softmax(1), b.softmax(1), reduction="batchmean"),
    "cross-entropy by hand": lambda a, b: -(b.softmax(1) * a.log_softmax(1)).sum(1).mean(),
    "pseudo-labels": lambda a, b: F.cross_entropy(a, b.argmax(1)),
    "cosine": lambda a, b: -F.cosine_similarity(a, b).mean(),
}


def distilled(compare):
    def compute(self, x):
        return compare(self.student(x), self.teacher(x).detach())

    model = Net(compute, student=mlp(), teacher=mlp())
    return model(adept.randn(8, 4)), model


@pytest.mark.parametrize("compare", COMPARISONS.values(), ids=COMPARISONS)
def test_a_recorded_teacher_is_a_finding_only_if_it_should_learn(compare):
    with adept.record():
        loss, model = distilled(compare)
    assert adept.diagnose(loss) == adept.diagnose(loss, model.student) == []
    assert "only for a teacher" in only(adept.diagnose(loss, model)).message


def test_an_unrecorded_teacher_is_named_as_a_possibility():
    loss, _model = distilled(F.mse_loss)
    assert "only for a teacher" in only(adept.diagnose(loss)).message


@pytest.mark.parametrize(
    "combine",
    [
        lambda a, b: F.mse_loss(a + b, adept.ones(8, 3)),
        lambda a, b: F.mse_loss(a - b, adept.ones(8, 3)),
        lambda a, b: (a * b).sum(),
        lambda a, b: F.mse_loss(a, b) + (a * b).sum(),
        lambda a, b: a.square().mean() + F.mse_loss(b, adept.ones(8, 3)),
    ],
)
def test_a_detached_part_of_the_prediction_is_no_teacher(combine):
    with adept.record():
        loss, _ = distilled(combine)
    finding = only(adept.diagnose(loss))
    assert finding.cause == "detach" and "only for a teacher" not in finding.message


def by_mask(out, expert, x, chosen):
    out[chosen] = expert(x[chosen])
    return out


def by_index(out, expert, x, chosen):
    rows = chosen.nonzero()[:, 0]
    return out.index_add(0, rows, expert(x.index_select(0, rows)) * 0.5)


@recorded_or_not
@pytest.mark.parametrize("route", [by_mask, by_index])
def test_an_idle_expert(route, context):
    def compute(self, x):
        out, choice = adept.zeros(8, 3), adept.arange(8) % 2
        for number, expert in enumerate(self.experts):
            if (choice == number).any():
                out = route(out, expert, x, choice == number)
        return out

    model = Net(compute, experts=nn.ModuleList(mlp() for _ in range(3)))
    with context():
        loss = model(adept.randn(8, 4)).square().mean()
    assert_healthy(loss, model)
    assert "normal for an expert" in adept.why_no_grad(model.experts[2][0].weight, loss).message


@recorded_or_not
def test_a_layer_that_the_loop_skips_is_no_expert(context):
    model = Net(lambda self, x: self.layers[0](x), layers=nn.ModuleList([mlp(), mlp()]))
    with context():
        loss = model(adept.randn(20, 4)[adept.arange(8)]).sum()
    assert only(adept.diagnose(loss)).cause == "unused"


@recorded_or_not
def test_a_head_that_only_some_batches_use(context):
    model = Net(lambda self, x: self.a(x) if len(x) == 1 else self.b(x), a=mlp(), b=mlp())
    with context():
        first = model(adept.ones(1, 4)).sum()
        assert only(adept.diagnose(first)).cause == "unused"
        first.backward()
        loss = model(adept.ones(2, 4)).sum()
    assert adept.diagnose(loss) == []
    assert "earlier backward did reach" in only(adept.diagnose(loss, model)).message


@recorded_or_not
def test_adapters_in_a_frozen_model(context):
    def adapted():
        return Net(
            lambda self, x: self.base(x) + x @ self.down @ self.up,
            base=nn.Linear(16, 16).requires_grad_(False),
            down=nn.Parameter(adept.randn(16, 2)),
            up=nn.Parameter(adept.zeros(2, 16)),
        )

    model = nn.Sequential(adapted(), adapted())
    with context():
        loss = model(adept.randn(8, 16)).square().mean()
    assert adept.diagnose(loss) == []
    assert only(adept.diagnose(loss, model)).cause == "frozen"


@recorded_or_not
def test_one_large_frozen_layer_is_still_a_finding(context):
    model = nn.Sequential(nn.Linear(1, 32), nn.Linear(32, 32), nn.Linear(32, 1))
    model[1].requires_grad_(False)
    with context():
        loss = model(adept.ones(2, 1)).sum()
    assert only(adept.diagnose(loss)).names == ("1.weight", "1.bias")


def test_a_generator_of_plain_tensors_is_a_finding_until_it_has_learnt():
    g, d = adept.ones(2, requires_grad=True), adept.ones(2, requires_grad=True)
    with adept.record():
        loss = ((g * 2).detach() * d).sum()
        assert "GAN's generator" in only(adept.diagnose(loss)).message
        (g * d).sum().backward()
        g.grad = d.grad = None
        assert adept.diagnose(((g * 2).detach() * d).sum()) == []
