"""PyTorch's keywords, older spellings, errors and import paths."""

import importlib

import numpy as np
import pytest

import adept
from tests.compatibility.outcomes import outcome
from tests.ops.table import to_numpy

# PyTorch's, on its older spellings.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Using torch.cross")


def test_variable_is_a_detached_tensor_that_shares_its_values(torch):
    for T in (adept, torch):
        source = T.ones(2, requires_grad=True)
        computed = source * 3
        v = T.autograd.Variable(computed, requires_grad=True)
        (v * v).sum().backward()
        assert (type(v), v.is_leaf, v.grad.tolist(), source.grad) == (T.Tensor, True, [6, 6], None)
        v.data.add_(1)
        assert computed.tolist() == [4, 4]
        assert not T.autograd.Variable(source).requires_grad
        assert isinstance(source, T.autograd.Variable)
        with pytest.warns(UserWarning, match="no_grad"):
            T.autograd.Variable(source, volatile=True)


@pytest.mark.parametrize(
    "code",
    [
        "t([1]).new([2.5, 3])",
        "t([1.0]).double().new(2, 3).zero_()",
        "t([1]).new(T.Size([2, 1])).fill_(4)",
        "t([True]).new()",
        "t([1.0]).new(t([2.0], requires_grad=True))",
        "T.matmul(T.ones(2, 3), T.ones(3), out=T.empty(0))",
        "[out := T.zeros(2, 2), T.mm(T.ones(2, 3), T.ones(3, 2), out=out)][0]",
        "[x := t([[1.0, 2], [3, 4]]), T.matmul(x + 1, x + 2, out=x)][0]",
        "T.bmm(T.ones(1, 2, 3), T.ones(1, 3, 2), out=T.zeros(1, 2, 2))",
        "T.ones(2).copy_(other=T.zeros(2))",
        "T.ones(2).uniform_(3, to=3)",
        "T.ones(2).true_divide_(4)",
        "T.ones(1, dtype=T.promote_types(type1=T.int8, type2=T.uint8))",
        "T.linalg.norm(input=T.ones(4))",
        "T.linalg.matrix_norm(input=T.ones(2, 2))",
        "T.linalg.matrix_power(input=T.ones(2, 2), n=2)",
        "T.linalg.cholesky(input=T.eye(2))",
        "t([[1.0, nan], [1, 2]]).quantile(0, 1)",
        "T.cov(t([[1, 2, 6], [2, 0, 1]]))",
        "T.corrcoef(t([1.0, 2]))",
        "T.nn.functional.normalize(T.ones(1, 4), out=T.empty(0))",
        "T.triu_indices(3, 4)",
        "T.cross(T.eye(3)[:, :2], T.ones(3, 2))",
        "T.triu_indices(4, 3, -1, dtype=T.int32)",
        "T.triu_indices(2, 2, 5)",
        "T.tril_indices(3, 4, 1)",
        "T.tril_indices(4, 3, -2)",
        "T.tril_indices(0, 3)",
    ],
)
def test_makes_the_tensor_that_pytorch_does(code, torch):
    ours, theirs = outcome(adept, code), outcome(torch, code)
    np.testing.assert_array_equal(to_numpy(ours), to_numpy(theirs), strict=True)
    assert ours.requires_grad == theirs.requires_grad


def test_a_module_takes_non_blocking_after_its_device_and_dtype(gpu):
    weight = adept.nn.Linear(2, 2).to(gpu, adept.float64, True).weight
    assert (str(weight.device), weight.dtype) == (gpu, adept.float64)


def test_new_stays_on_the_device(device):
    x = adept.ones(1, device=device)
    assert {x.new(2).device, x.new([1]).device, x.new().device} == {x.device}


@pytest.mark.parametrize(
    "code",
    [
        "T.autograd.Variable([1.0])",
        "T.autograd.Variable(t([1]), requires_grad=True)",
        "T.mm(T.ones(1, 1, requires_grad=True), T.ones(1, 1), out=T.ones(1, 1))",
        "T.triu_indices(-1, 2)",
        "T.rot90(T.ones(2, 2), 1, (0, 0))",
        "T.cross(T.ones(2), T.ones(2), 0)",
        "T.cartesian_prod(T.ones(2, 2))",
        "T.trapezoid(T.ones(3), T.ones(4))",
        "T.searchsorted(T.ones(2, 3), T.ones(3, 3))",
        "T.searchsorted(T.ones(3), 1, side='left', right=True)",
        "T.bucketize(T.ones(3), T.ones(1, 3))",
        "T.nn.PReLU(2)(T.ones(1, 3))",
        "T.nn.GLU()(T.ones(3))",
        "T.nn.PixelShuffle(2)(T.ones(3, 2, 2))",
        "T.nn.PixelUnshuffle(2)(T.ones(1, 3, 2))",
        "T.nn.InstanceNorm1d(3)(T.ones(2, 3, 1))",
        "T.nn.InstanceNorm2d(3)(T.ones(2, 3))",
        "T.optim.Adadelta([T.ones(1)], rho=2)",
        "T.ones(2).quantile(1.5)",
        "T.ones(2).quantile(t([0.5, -1]))",
        "t([1, 2]).quantile(0.5)",
        "T.ones(2).half().quantile(0.5)",
        "T.ones(2).quantile(0.5, interpolation='cubic')",
        "T.cov(T.ones(2, 2, 2))",
        "T.no_grad(mode=True)",
        "T.ones(2).add_(1, out=T.ones(2))",
        "T.nn.functional.normalize(T.ones(1, 1, requires_grad=True), out=T.ones(1, 1))",
        "T.enable_grad(mode=False)",
        "T.dtype('float32', 2)",
        "T.ones(2).reshape(1, shape=(2,))",
        "T.ones(2).view(1, size=(2,))",
        "T.ones(2).expand(1, size=(2,))",
        "T.ones(2).permute(1, dims=(0,))",
        "T.ones(2).flip(1, dims=(0,))",
        "T.ones(2).repeat(1, repeats=(2,))",
        "T.ones(2).tile(1, dims=(2,))",
        "T.ones(2).uniform_(0, 1, to=2)",
        "T.ones(2).to('cpu', T.float64, False, False, True)",
        "T.true_divide(T.ones(2), 2, rounding_mode='floor')",
        "T.nn.functional.relu_(T.ones(2), inplace=False)",
        "T.nn.Linear(2, 2).to('cpu', 'cpu')",
        "T.optim.lr_scheduler.OneCycleLR(T.optim.SGD([T.ones(1)]), 1, epochs=2)",
        "T.optim.lr_scheduler.OneCycleLR(T.optim.Adagrad([T.ones(1)]), 1, 9)",
        "T.optim.lr_scheduler.CosineAnnealingWarmRestarts(T.optim.SGD([T.ones(1)]), 0)",
    ],
)
def test_raises_what_pytorch_does(code, torch):
    raised = outcome(adept, code)
    assert isinstance(raised, type)
    assert raised is outcome(torch, code)


@pytest.mark.parametrize(
    "path",
    [
        "utils.data.sampler.SubsetRandomSampler",
        "utils.data.dataloader.DataLoader",
        "utils.data.dataloader.default_collate",
        "utils.data.dataset.random_split",
        "nn.modules.loss._Loss",
        "nn.modules.Linear",
        "nn.modules.batchnorm._BatchNorm",
        "nn.parameter.Parameter",
        "optim.optimizer.Optimizer",
        "cuda.amp.autocast",
        "distributions.bernoulli.Bernoulli",
        "distributions.uniform.Uniform",
        "backends.cudnn.is_available",
        "backends.mps.is_available",
    ],
)
def test_pytorchs_import_paths(path, torch):
    module, _, name = path.rpartition(".")
    for package in ("adept", "torch"):
        assert getattr(importlib.import_module(f"{package}.{module}"), name).__name__ == name
