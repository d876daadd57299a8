"""What an export does about random numbers, and about what the code read from the data."""

import io

import numpy as np
import pytest
from scipy import stats

import adept
from adept import nn
from adept.onnx import NoOnnxForm
from adept.tracing import trace
from tests.programs.samples import DRAWS, READS, SELECTIONS, STRAY_DRAWS

pytestmark = [pytest.mark.usefixtures("runtime"), pytest.mark.filterwarnings("error")]

EXAMPLE, ANOTHER = [1.0, 2.0, 0.5], np.float32([-4, 7, 3])


def exported(function, x=None, **options):
    file = io.BytesIO()
    adept.onnx.export(function, adept.tensor(EXAMPLE) if x is None else x, file, **options)
    return file.getvalue()


@pytest.mark.parametrize("name", DRAWS)
def test_the_model_draws_afresh_from_the_same_distribution(name, runtime):
    adept.manual_seed(0)
    runtime.onnxruntime.set_seed(0)
    x = adept.tensor([0.2, 0.9, 0.5, 0.7]).repeat(1000)
    content = exported(DRAWS[name], 1 - x)
    runtime.load(content)
    session = runtime.session(content)
    first, second = (session.run(None, {"input": x.numpy()})[0] for _ in range(2))
    expected = DRAWS[name](x).detach().numpy()
    assert (first.shape, first.dtype) == (expected.shape, expected.dtype)
    assert (first != second).mean() > 0.1
    for at in range(4):
        ours, theirs = (each.ravel()[at::4].round(4) for each in (first, expected))
        assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-4


def test_a_backward_stage_uses_the_mask_that_was_drawn(runtime):
    traced, y = trace(nn.Dropout(), adept.ones(99, requires_grad=True), 1)
    y.sum().backward()
    y, slope = runtime.run(traced.export(), adept.ones(99), adept.ones(99)).values()
    assert y.tolist() == slope.tolist() and set(y.tolist()) == {0, 2}


@pytest.mark.parametrize("name", STRAY_DRAWS)
def test_what_cannot_be_drawn_again_is_refused(name):
    with pytest.raises(RuntimeError, match="cannot draw as the code would"):
        exported(STRAY_DRAWS[name])


@pytest.mark.parametrize("name", READS)
def test_a_read_of_the_data_is_refused(name):
    with pytest.raises(NoOnnxForm, match=r"samples\.py, line .* can differ from run to run"):
        exported(READS[name])


def test_so_is_a_branch_on_a_draw_or_on_a_replaced_weight(runtime):
    with pytest.raises(NoOnnxForm, match="can differ"):
        exported(lambda x: x * 2 if adept.rand(1) < 0.5 else x * 3)
    layer = nn.Linear(3, 1)

    def function(x):
        return layer(x) * layer.bias.exp().item()

    assert runtime.run(exported(function), ANOTHER)["output"] == pytest.approx(
        function(adept.tensor(ANOTHER)).item(), 1e-5
    )
    with pytest.raises(NoOnnxForm, match="can differ"):
        exported(function, initializers={"bias": [1.0]})


def test_printing_is_harmless_and_a_check_stays_a_check(runtime):
    def function(x):
        print(f"the sum is {x.sum().item():.2f}")
        if x.isnan().any():
            raise ValueError("NaN")
        assert (x < 9).all()
        return x * 2

    content = exported(function)
    assert runtime.run(content, ANOTHER)["output"].tolist() == [-8, 14, 6]
    for bad in (ANOTHER * np.nan, ANOTHER * 2):
        with pytest.raises(Exception, match="a check of the traced code fails"):
            runtime.run(content, bad)


@pytest.mark.parametrize("name", SELECTIONS)
def test_a_shape_from_the_data_is_checked_even_if_only_python_read_it(name, runtime):
    content, similar = exported(SELECTIONS[name]), adept.tensor([0.5, 2.5, 1.0])
    assert runtime.run(content, similar)["output"].tolist() == SELECTIONS[name](similar).tolist()
    with pytest.raises(Exception, match=r"than was traced|cannot be reshaped"):
        runtime.run(content, ANOTHER)


def test_running_statistics_cannot_be_used_after_their_update():
    layer = nn.BatchNorm1d(3)
    with pytest.raises(RuntimeError, match="cannot follow"):
        exported(lambda x: layer(x + layer.running_mean) + layer.running_mean, adept.eye(3))


def test_an_example_that_selects_nothing_is_refused():
    with pytest.raises(NoOnnxForm, match="selected nothing"):
        exported(lambda x: x[x > 100].sum())
