"""Functions that are hard to trace. First those that change a tensor and give it no history."""

import copy
import io
import pickle
import random

import numpy as np

import adept
import adept.distributions as D
import adept.nn.functional as F
from adept import nn
from adept.utils.checkpoint import checkpoint


def through_data(x):
    y = x * 2
    y.data.mul_(x.data)
    return y + 1


def without_effect_on_the_example(x):
    y = x * 2
    y.data.clamp_(-5, 5)
    return y + 1


def one_element_through_detach(x):
    y = x * 2
    y.detach()[0] = x[1].detach()
    return y


def between_other_writes(x):
    y = x * 2
    y[0] = 1.0
    y.data[1] = x.data[0]
    y[2] = 3.0
    return y * y


def under_no_grad(x):
    y = x * 2
    before = y + 1
    with adept.no_grad():
        y += x
    return y * before


def into_a_constant(x):
    table = adept.zeros(3)
    table.data[1:] = x.data[:2]
    return table + 1


def into_a_parameter(x):
    weight = adept.zeros(3, requires_grad=True)
    with adept.no_grad():
        weight.copy_(x * 3)
    return weight * 2


def seen_by_an_earlier_detach(x):
    y = x * 2
    cut = y.detach()
    y.add_(x)
    return cut + 1


def new_data(x):
    y = adept.ones(3) * 2
    y.data = x.data * 3
    return y + 1


def copied(x):
    return copy.deepcopy(x.detach()) + 1


def own_gradient(x):
    x = x.detach().requires_grad_()
    (slope,) = adept.autograd.grad(adept.nn.functional.gelu(x).sum(), x)
    x.sin().sum().backward()
    return slope + x.grad


FOLLOWED = [
    through_data, without_effect_on_the_example, one_element_through_detach, between_other_writes,
    under_no_grad, into_a_constant, into_a_parameter, seen_by_an_earlier_detach, new_data, copied,
    own_gradient,
]  # fmt: skip


def a_slice_read_after_a_write(x):
    y = x * 2
    part = y.detach()[1:]
    y.mul_(3)
    return part + 1


def stepped(x):
    weight = adept.ones(3, requires_grad=True)
    (weight * x).sum().backward()
    adept.optim.SGD([weight], lr=0.1).step()
    return weight * 2


def gradients_added_up(x):
    weight = adept.ones(3, requires_grad=True)
    (weight * x).sum().backward()
    (weight * x).sum().backward()
    return weight.grad * 2


def a_slice_changed_in_place(x):
    y = x * 2
    y[0] = 1.0
    with adept.no_grad():
        y[1:].mul_(3)
    return y + 1


def running_statistics(x):
    mean = adept.zeros(3)
    F.batch_norm(adept.stack([x, x * 2]), mean, adept.ones(3), training=True)
    return x + mean


REFUSED_OR_FOLLOWED = [
    a_slice_read_after_a_write, stepped, gradients_added_up, a_slice_changed_in_place,
    running_statistics,
]  # fmt: skip


def traced_either_way(function, x, as_block):
    if not as_block:
        return adept.tracing.trace(function, x)[0]
    with adept.record() as traced:
        function(x)
    return traced


def last(replayed):
    return replayed[-1] if isinstance(replayed, tuple) else replayed


def _filled(method, *args):
    return lambda x: x + getattr(adept.zeros_like(x), method)(*args)


def _filled_in_part(x):
    y = x.clone()
    y[1:].normal_()
    return y


def _filled_through_data(x):
    y = x * 1
    y.data.uniform_(2, 3)
    return y + x


# Each takes a vector of probabilities.
DRAWS = {
    "rand": lambda x: x + adept.rand(x.shape),
    "rand-half": lambda x: x + adept.rand(x.shape, dtype=adept.float16),
    "randn": lambda x: x + adept.randn(x.shape[0], requires_grad=True),
    "randint": lambda x: x + adept.randint(-3, 4, x.shape),
    "randperm": lambda x: x[adept.randperm(x.shape[0])],
    "rand_like": lambda x: x + adept.rand_like(x),
    "randn_like": lambda x: x + adept.randn_like(x),
    "randint_like": lambda x: x + adept.randint_like(x, 2, 9),
    "normal": lambda x: adept.normal(x, 2 * x),
    "normal-sized": lambda x: x + adept.normal(3, 2, x.shape),
    "bernoulli": adept.bernoulli,
    "bernoulli-p": lambda x: x + adept.bernoulli(x, 0.2),
    "multinomial": lambda x: adept.multinomial(x**4, x.shape[0], True),
    "multinomial-once-each": lambda x: adept.multinomial((x**4).view(-1, 4), 2),
    "uniform_": _filled("uniform_", -1, 5),
    "normal_": _filled("normal_", 1, 3),
    "exponential_": _filled("exponential_", 4),
    "bernoulli_": _filled("bernoulli_", 0.8),
    "bernoulli_-tensor": lambda x: adept.zeros_like(x).bernoulli_(x),
    "random_": _filled("random_", 5),
    "part": _filled_in_part,
    "data": _filled_through_data,
    "dropout": lambda x: F.dropout(x, 0.3),
    "dropout-inplace": lambda x: F.dropout(x * 1, 0.3, inplace=True),
    "dropout2d": lambda x: F.dropout2d(x.view(1, -1, 2, 1)),
    "checkpoint": lambda x: checkpoint(F.dropout, x),
    "attention": lambda x: F.scaled_dot_product_attention(*[x.view(-1, 2, 2)] * 3, dropout_p=0.5),
    "gumbel_softmax": lambda x: F.gumbel_softmax(3 * x.view(-1, 4), hard=True) * adept.arange(4),
    "Normal.sample": lambda x: D.Normal(x, x).sample(),
    "Normal.rsample": lambda x: D.Normal(x, 2.0).rsample((2,)),
    "Uniform": lambda x: D.Uniform(x, x + 2).sample(),
    "Bernoulli": lambda x: D.Bernoulli(x).sample(),
    "Categorical": lambda x: D.Categorical(logits=3 * x.view(-1, 4)).sample(),
    "MultivariateNormal": lambda x: D.MultivariateNormal(
        x.view(-1, 2), scale_tril=adept.eye(2)
    ).sample(),
}


def _seeded(x):
    adept.manual_seed(1)
    return x + adept.randn_like(x)


# No trace can draw as these do.
STRAY_DRAWS = {
    "generator": lambda x: x + adept.rand(3, generator=adept.Generator().manual_seed(0)),
    "seeded": _seeded,
    "init": lambda x: x + nn.init.normal_(adept.empty(3)),
    "trunc_normal_": lambda x: x + nn.init.trunc_normal_(adept.empty(3)),
    "numpy": lambda x: x + adept.tensor(np.random.rand(3)),
    "own numpy": lambda x, rng=np.random.default_rng(0): x + rng.random(),  # noqa: B008
    "random": lambda x: x * 2 if random.random() < 0.5 else x * 3,
}


class _Count(adept.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return int((x > 0).sum())


def _until_large(x):
    while x.abs().sum() < 9:
        x = x * 2
    return x + 1


def _after_a_write(x):
    y = x * 1
    y.data.mul_(2)
    return x * y.tolist()[0]


def _through_a_live_array(x):
    total = adept.zeros(3)
    array = total.numpy()
    total += x
    return x * array.sum()


def _through_a_live_array_in_part(x):
    total = adept.zeros(3)
    array = total[:2].numpy()
    total[0] = x[0]
    return x * array.sum()


# Each reads other numbers from [-4, 7, 3] than from [1, 2, 0.5], and acts on them.
def _through_a_checkpoint(x):
    file = io.BytesIO()
    adept.save(x, file)
    return adept.load(io.BytesIO(file.getvalue())) + x


def _through_a_parameter(x):
    parameter = adept.nn.Parameter(adept.zeros(3))
    adept.nn.utils.vector_to_parameters(x * 2, [parameter])
    return parameter * x


READS = {
    "if": lambda x: x * 2 if x[0] > 0 else x * 3,
    "while": _until_large,
    "item": lambda x: x * x.sum().item(),
    "int": lambda x: x + int(x[0]),
    "float": lambda x: x + float(x[0]),
    "index": lambda x: x * [1, 2, 3][x.argmin()],
    "0-d index": lambda x: x[x.argmin()] + 1,
    "slice": lambda x: x[: x.argmin()].sum(),
    "list of indices": lambda x: x[[x.argmin(), 0]] + 1,
    "tolist": lambda x: x * x.tolist()[1],
    "numpy": lambda x: x * adept.tensor(x.numpy() > 0),
    "np.asarray": lambda x: x * np.asarray(x).sum(),
    "dlpack": lambda x: x * np.from_dlpack(x).sum(),
    "list of tensors": lambda x: x + adept.tensor([x[0], x[1], x[2]]),
    "iteration": lambda x: sum(each for each in x if each > 0),
    "max": lambda x: min(x) + 1,
    "in": lambda x: x + (2 in x),
    "equal": lambda x: x + adept.equal(x, x.abs()),
    "allclose": lambda x: x + adept.allclose(x, x.abs()),
    "fill_value": lambda x: x + adept.full((3,), x[0]),
    "arange": lambda x: x + adept.arange(x.max().long()).sum(),
    "one_hot": lambda x: F.one_hot(x.abs().long()).sum(0).float().mean(),
    "repeat_interleave": lambda x: x.repeat_interleave(x.abs().long()).sum(),
    "tensor_split": lambda x: x.tensor_split(x.argmin().view(1))[1].sum(),
    "histc": lambda x: x.histc(4),
    "function": lambda x: x * _Count.apply(x),
    "live array": _through_a_live_array,
    "live array, in part": _through_a_live_array_in_part,
    "after a write": _after_a_write,
    "format": lambda x: x * float(f"{x[0]:.1f}"),
    "pickle": lambda x: pickle.loads(pickle.dumps(x * 2)) + 1,
    "save": _through_a_checkpoint,
    "deepcopy of a slice": lambda x: copy.deepcopy(x[1:]) + 1,
    "full svd": lambda x: adept.linalg.svd(x[:, None]).U + 1,
    "constant_": lambda x: adept.nn.init.constant_(adept.empty(3), x[0]) + x,
    "vector_to_parameters": _through_a_parameter,
}

# Each has a shape that those two inputs make differently.
SELECTIONS = {
    "mask": lambda x: x[x > 0].sum(),
    "its length": lambda x: x * len(x[x > 0]),
    "nonzero": lambda x: x * (x > 0).nonzero().shape[0],
    "where": lambda x: x * adept.where(x > 0)[0].numel(),
    "masked_select": lambda x: x + x.masked_select(x > 0).numel(),
    "unique": lambda x: x * len((x > 0).unique()),
    "bincount": lambda x: x * len(x.abs().long().bincount()),
}
