import io
import math

import numpy as np
import pytest

import adept
import adept.nn.functional as F
from adept import nn
from adept.onnx import NoOnnxForm
from tests.support import workloads

pytestmark = [pytest.mark.usefixtures("runtime"), pytest.mark.filterwarnings("error")]

BATCH, BOTH = {"x": {0: "batch"}}, {"x": {0: "batch", 1: "length"}}


def exported(model, args, axes, names=("x",)):
    file = io.BytesIO()
    adept.onnx.export(model, args, file, input_names=names, dynamic_axes=axes)
    return file.getvalue()


def assert_right(runtime, content, model, *args):
    expected = adept.autograd.nesting.leaves(adept.Tensor, model(*args))
    for ours, tensor in zip(runtime.run(content, *args).values(), expected, strict=True):
        assert ours.shape == tensor.shape
        np.testing.assert_allclose(ours, tensor.detach().numpy(), rtol=1e-4, atol=1e-4)


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)


MODELS = {
    "mlp": (lambda: workloads.mlp(adept, 2)[1], lambda n: adept.randn(n, 784)),
    "cnn": (lambda: workloads.cnn(adept, 2)[1], lambda n: adept.randn(n, 1, 28, 28)),
    "gpt": (lambda: workloads.transformer(adept, 2)[1], lambda n: adept.randint(256, (n, 64))),
    "encoder": (encoder, lambda n: adept.randn(n, 5, 8)),
    "lstm": (lambda: nn.LSTM(3, 4, batch_first=True), lambda n: adept.randn(n, 2, 3)),
    "images": (
        lambda: nn.Sequential(
            *(nn.Conv2d(2, 4, 3), nn.GroupNorm(2, 4), nn.AvgPool2d(2), nn.Upsample(scale_factor=2)),
            *(nn.ConvTranspose2d(4, 4, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        ),
        lambda n: adept.randn(n, 2, 6, 6),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_ordinary_models_take_any_batch(name, runtime):
    model, make = MODELS[name][0]().eval(), MODELS[name][1]
    content = exported(model, make(1), BATCH)
    graph = runtime.load(content).graph
    assert [x[0].type.tensor_type.shape.dim[0].dim_param for x in (graph.input, graph.output)] == [
        "batch"
    ] * 2
    for size in (1, 4, 19):
        assert_right(runtime, content, model, make(size))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(9, 8), nn.Embedding(16, 8)
        self.encoder = encoder()

    def forward(self, ids, padding):
        batch, length = ids.size()
        assert length <= 16
        x = self.tokens(ids) + self.places(adept.arange(length))
        x = F.scaled_dot_product_attention(x, x, x, is_causal=True)
        later = adept.ones(length, length, dtype=adept.bool).triu(1)
        return self.encoder(x, later, padding)[:, -1].view(batch, 2, 4)


@pytest.mark.parametrize("axes", [{0: "batch", 1: "length"}, [0, 1]])
def test_a_transformer_takes_any_length(axes, runtime):
    def make(*shape):
        return adept.randint(9, shape), (adept.arange(shape[1]) % 3 == 2).expand(shape).clone()

    model = Decoder().eval()
    content = exported(model, make(2, 16), {"ids": axes, "padding": axes}, ["ids", "padding"])
    for shape in [(1, 1), (3, 3), (20, 7), (1, 16)]:
        assert_right(runtime, content, model, *make(*shape))


def test_a_convolutional_net_takes_any_image(runtime):
    layers = nn.Sequential(nn.Conv2d(1, 2, 3, 2, 1), nn.BatchNorm2d(2), nn.MaxPool2d(2))
    layers.append(nn.Conv2d(2, 2, 3, 8, 1)).eval()

    def model(x):
        return layers(x).flatten(2), F.adaptive_avg_pool2d(layers(x), 1)

    content = exported(model, adept.randn(1, 1, 64, 64), {"x": [0, 2, 3]})
    for shape in [(1, 1, 4, 5), (3, 1, 41, 30), (2, 1, 7, 263)]:
        assert_right(runtime, content, model, adept.randn(shape))


def written(x):
    y = adept.zeros(x.shape[0], 2, 3)
    y[:, 0] = x[:, 0]
    return y


FOLLOWED = {
    "view": lambda x: x.view(x.shape[0], -1),
    "len": lambda x: x.reshape(len(x), -1) / len(x),
    "division": lambda x: x / x.shape[0] + x.shape[1] * 0.1,
    "numel": lambda x: x.sum() / x.numel() + x.numel() // 3,
    "scale": lambda x: x / math.sqrt(x.size(1)) * (1 / (x.size(0) + 2)) / float(x.size(0)),
    "new tensors": lambda x: x + x.new_ones(x.shape[0], 1, 1) + adept.full_like(x, x.shape[1]),
    "arange": lambda x: x[adept.arange(x.shape[0]), 0] + adept.arange(x.shape[0] * 1.0)[:, None],
    "eye": lambda x: x[..., 0] @ adept.eye(x.shape[1]),
    "token": lambda x: adept.cat([adept.ones(1, 1, 3).expand(x.shape[0], -1, -1), x], 1).flatten(),
    "slices": lambda x: (x[-1], x[:, 1:], x[:, ::2].flatten(), x.flip(0)),
    "loss": lambda x: (
        F.mse_loss(x, x.tanh()) + F.cross_entropy(x.flatten(0, 1), x.argmax(2).ravel())
    ),
    "sorting": lambda x: x.sort(0)[0] + x.softmax(1).cumsum(0),
    "integers": lambda x: (x * 9).long().sum(0),
    "write": written,
    "nothing": lambda x: adept.cat([x.new_zeros(x.shape[0], 0, 3), x], 1),
    "not empty": lambda x: x + 1 if x.shape[0] > 0 and x.numel() else x,
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_sizes_that_the_code_uses_are_followed(name, runtime):
    content = exported(FOLLOWED[name], adept.randn(2, 4, 3), BOTH)
    for shape in [(1, 1, 3), (1, 6, 3), (3, 3, 3), (150, 2, 3), (4, 77, 3)]:
        assert_right(runtime, content, FOLLOWED[name], adept.randn(shape))


def test_draws_have_the_size_of_the_input(runtime):
    content = exported(lambda x: x + adept.randn_like(x), adept.zeros(1, 2), BATCH)
    assert len(np.unique(runtime.run(content, adept.zeros(30, 2))["output"])) == 60


def by_length(x):
    count = len(x)
    return x * 2 if count > 100 else x


def later_rows_written(x):
    y = x.clone()
    y[64:] = 0.0
    return y


BAKED = {
    "branch": lambda x: x * 2 if x.shape[0] > 100 else x,
    "branch on a result": lambda x: x * 2 if x.exp().T.size(1) == 64 else x,
    "branch on a shape": lambda x: x * 2 if x.shape == (64, 3) else x,
    "branch on a product": lambda x: x * 2 if x.numel() / 7 > 1e3 else x,
    "branch on len": by_length,
    "branch on int": lambda x: x * 2 if int(x.shape[0]) > 100 else x,
    "min": lambda x: x / min(x.shape[0], 100),
    "floor": lambda x: x + x.shape[0] // 100,
    "ceil": lambda x: x + math.ceil(x.shape[0] / 100),
    "log": lambda x: x * math.log(x.shape[0]),
    "loop": lambda x: sum(row for row in x),
    "chunks": lambda x: sum(x[at : at + 64].mean(0) for at in range(0, x.shape[0], 64)),
    "split": lambda x: adept.cat([part.softmax(0) for part in x.split(64)]),
    "first rows": lambda x: x[:64].mean(0),
    "last rows": lambda x: x[-64:].mean(0),
    "later rows": lambda x: x + x[64:].sum(),
    "later rows written": later_rows_written,
    "wide steps": lambda x: x * x[::64].shape[0],
    "wide windows": lambda x: x.unfold(0, 1, 64).sum(),
    "roll": lambda x: x.roll(3, 0),
    "average pooling": lambda x: F.avg_pool1d(x.T, 2),
    "interpolation": lambda x: F.interpolate(x.T[None], scale_factor=2),
    "reflection": lambda x: F.pad(x.T, (1, 1), "reflect"),
    "squeeze": lambda x: x.sum(1).squeeze(),
    "fixed": lambda x: x.view(2, 3),
    "cumprod": lambda x: x.cumprod(0),
    "median": lambda x: x.median(0)[0],
    "table": lambda x: x * adept.tensor(np.cos(np.arange(x.shape[0])))[:, None],
}


@pytest.mark.parametrize("name", BAKED)
def test_what_would_bake_in_a_size_is_refused(name):
    with pytest.raises(NoOnnxForm, match="would be wrong at other sizes"):
        exported(BAKED[name], adept.randn(2, 3), BATCH)


def test_sizes_that_stay_fixed_may_be_used_in_any_way(runtime):
    def model(x):
        return x.split(2, 1)[0] * (x.shape[1] // 2) if x.shape[1] > 2 else x

    assert_right(runtime, exported(model, adept.randn(2, 3), BATCH), model, adept.randn(9, 3))


@pytest.mark.parametrize(
    "axes, error, message",
    [
        ([0], TypeError, "is a dict"),
        ({"y": [0]}, ValueError, "names 'y', but the model has x, output"),
        ({"x": 0}, TypeError, "list of axes"),
        ({"x": [2]}, ValueError, "but it has 2"),
        ({"output": [0]}, ValueError, "no axis of an input"),
        ({"x": {0: "n", 1: "n"}}, ValueError, "need one size"),
    ],
)
def test_bad_axes_are_explained(axes, error, message):
    with pytest.raises(error, match=message):
        exported(adept.exp, adept.ones(2, 3), axes)
