"""Each layer against PyTorch's, with the same weights: keys, repr, outputs and gradients."""

import inspect
import math

import numpy as np
import pytest

import adept
from adept import nn
from tests.ops.table import to_numpy

# A constructor, then the call. x(...) is noise of that shape, ids(n, ...) integers below n,
# unit(...) numbers between 0 and 1, and mask(...) booleans whose first column is False.
# PyTorch's Hardsigmoid has a float32 slope, so its whole range is in ops/test_composed.py.
LAYERS = """
Linear(3, 4) | x(2, 5, 3)
Linear(3, 4, bias=False) | x(3)
Embedding(6, 3, padding_idx=-2) | ids(6, 4, 5)
Embedding(6, 3, max_norm=1.0, norm_type=1, scale_grad_by_freq=True) | ids(6, 9)
Embedding.from_pretrained(unit(6, 3), freeze=False) | ids(6, 9)
Identity(1, unused=2) | x(2)
Flatten() | x(2, 3, 4)
Flatten(0, 1) | x(2, 3, 4)
Unflatten(1, (2, -1)) | x(2, 6)
Upsample(scale_factor=2) | x(1, 2, 3, 3)
Upsample(size=(5, 4), mode="bilinear", align_corners=True) | x(1, 2, 3, 3)
ZeroPad1d(1) | x(1, 2, 3)
ZeroPad2d((1, 0, 2, 1)) | x(1, 2, 3, 3)
ConstantPad1d((1, 2), 3.5) | x(1, 2, 3)
ConstantPad2d(1, -1.0) | x(1, 2, 3, 3)
ReflectionPad1d(2) | x(1, 2, 3)
ReflectionPad2d(1) | x(1, 2, 3, 3)
ReplicationPad1d(2) | x(1, 2, 3)
ReplicationPad2d((1, 0, 2, 1)) | x(1, 2, 3, 3)
Conv1d(2, 4, 3, stride=2, padding=1, groups=2) | x(2, 2, 7)
Conv1d(2, 3, 3, padding=1, padding_mode="circular", bias=False) | x(2, 2, 7)
Conv2d(2, 3, (3, 2), dilation=(1, 2), padding="valid") | x(2, 2, 5, 6)
Conv2d(2, 3, 3, padding="same") | x(2, 5, 6)
Conv2d(2, 3, (2, 3), padding="same", padding_mode="reflect") | x(2, 2, 5, 6)
Conv2d(2, 3, 3, padding=(1, 2), padding_mode="replicate") | x(2, 2, 5, 6)
ConvTranspose1d(2, 3, 3, 2, 1) | x(2, 2, 4)
ConvTranspose2d(4, 6, 3, 2, 1, 1, 2, False, 2) | x(2, 4, 3, 3)
ConvTranspose2d(2, 3, 3, stride=3) | x(2, 2, 3, 3), output_size=(2, 3, 10, 11)
Conv3d(2, 3, (1, 2, 3), padding=1) | x(2, 2, 3, 4, 5)
ConvTranspose3d(2, 3, 2, stride=(1, 2, 3)) | x(2, 2, 2, 2, 2)
MaxPool3d(2, padding=1) | x(2, 2, 3, 4, 5)
AvgPool3d(2, 1) | x(2, 2, 3, 4, 5)
AdaptiveAvgPool3d(2) | x(2, 2, 3, 4, 5)
MaxPool1d(3, 2, 1) | x(2, 2, 7)
MaxPool2d(2, ceil_mode=True) | x(2, 2, 5, 5)
MaxPool2d(2, 1, dilation=2, return_indices=True) | x(2, 2, 5, 5)
AvgPool1d(3, padding=1, count_include_pad=False) | x(2, 2, 7)
AvgPool2d(2, ceil_mode=True, divisor_override=3) | x(2, 2, 5, 5)
AdaptiveAvgPool1d(3) | x(2, 2, 7)
AdaptiveAvgPool2d((2, None)) | x(2, 2, 5, 5)
AdaptiveMaxPool1d(3) | x(2, 2, 7)
AdaptiveMaxPool2d(2, return_indices=True) | x(2, 2, 5, 5)
BatchNorm1d(3) | x(5, 3)
BatchNorm1d(3, momentum=None, affine=False) | x(5, 3, 2)
BatchNorm2d(3, eps=0.1, momentum=0.3, bias=False) | x(2, 3, 2, 2)
BatchNorm2d(3, track_running_stats=False) | x(2, 3, 2, 2)
BatchNorm3d(3) | x(2, 3, 2, 2, 2)
InstanceNorm1d(3) | x(2, 3, 4)
InstanceNorm1d(3, affine=True, track_running_stats=True) | x(3, 4)
InstanceNorm2d(3, 0.1, 0.3, True, True) | x(2, 3, 2, 2)
InstanceNorm2d(3, momentum=None, affine=True, track_running_stats=True, bias=False) | x(2, 3, 2, 2)
InstanceNorm3d(3) | x(2, 3, 2, 2, 2)
LayerNorm(4) | x(2, 3, 4)
LayerNorm([3, 4], eps=0.1, bias=False) | x(2, 3, 4)
LayerNorm(4, elementwise_affine=False) | x(2, 4)
RMSNorm(4) | x(2, 3, 4)
GroupNorm(2, 4) | x(2, 4, 3)
Dropout(1.0) | x(2, 3)
Dropout1d(1.0) | x(2, 3, 2)
Dropout2d(1.0, inplace=True) | x(2, 3, 2, 2) * 1
ReLU() | x(9)
ReLU(inplace=True) | x(9) * 1
ReLU6() | x(9) * 9
LeakyReLU(0.2, inplace=True) | x(9) * 1
ELU(0.5) | x(9)
Hardtanh(-0.5, 0.3) | x(9)
GELU() | x(9)
GELU("tanh") | x(9)
SiLU() | x(9)
SELU(inplace=True) | x(9) * 1
Mish() | x(9)
Hardswish() | x(9) * 4
PReLU() | x(9)
PReLU(3, 0.1) | x(2, 3, 4)
GLU(0) | x(4, 3)
PixelShuffle(2) | x(2, 8, 2, 3)
PixelUnshuffle(2) | x(3, 4, 6)
Softplus(2, 1) | x(9)
Sigmoid() | x(9)
LogSigmoid() | x(9)
Tanh() | x(9)
Softmax(0) | x(3, 4)
LogSoftmax(dim=-1) | x(3, 4)
MSELoss() | x(3, 4), x(3, 4)
L1Loss(reduction="none") | x(3, 4), x(3, 4)
SmoothL1Loss(beta=0.5) | x(3, 4), x(3, 4)
HuberLoss("sum", 0.5) | x(3, 4), x(3, 4)
KLDivLoss(reduction="batchmean", log_target=True) | x(3, 4), x(3, 4)
NLLLoss(unit(4), ignore_index=1) | x(9, 4), ids(4, 9)
CrossEntropyLoss() | x(9, 4), ids(4, 9)
CrossEntropyLoss(unit(4), ignore_index=1, label_smoothing=0.1) | x(9, 4), ids(4, 9)
BCELoss(unit(4)) | x(3, 4).sigmoid(), unit(3, 4)
BCEWithLogitsLoss(pos_weight=unit(4)) | x(3, 4), unit(3, 4)
CosineSimilarity(-1) | x(3, 4), x(3, 4)
PairwiseDistance(1.5, keepdim=True) | x(3, 4), x(4)
MarginRankingLoss(0.3, reduction="none") | x(9), x(9), ids(2, 9) * 2 - 1
CosineEmbeddingLoss(-0.2, reduction="sum") | x(9, 3), x(9, 3), ids(3, 9) - 1
TripletMarginLoss(0.5, 3, swap=True) | x(9, 3), x(9, 3), x(9, 3)
LocalResponseNorm(2, 0.5, 0.6, 2) | x(2, 5, 3, 2)
Unfold((2, 3), (2, 1), (1, 0), (1, 2)) | x(2, 2, 4, 5)
Fold((4, 5), (2, 3), (2, 1), (1, 0), (1, 2)) | x(2, 12, 8)
Bilinear(2, 3, 4) | x(5, 2), x(5, 3)
EmbeddingBag(6, 3) | ids(6, 4, 5)
CircularPad1d(1) | x(1, 2, 3)
CircularPad2d((1, 0, 2, 1)) | x(1, 2, 3, 3)
UpsamplingNearest2d((3, 5)) | x(1, 2, 2, 3)
UpsamplingBilinear2d(scale_factor=2) | x(1, 1, 2, 3)
Dropout3d(1.0) | x(2, 3, 2, 2, 2)
Hardsigmoid() | x(9) / 100
CELU(0.5) | x(9)
Softsign() | x(9)
Tanhshrink() | x(9)
Hardshrink(0.3) | x(9)
Softshrink() | x(9)
Threshold(0.5, 7, True) | x(9) * 1
Softmin(0) | x(3, 4)
SoftMarginLoss() | x(9), ids(2, 9).double() * 2 - 1
HingeEmbeddingLoss(0.5) | x(9), ids(2, 9) * 2 - 1
MultiMarginLoss(2, 0.5, unit(4)) | x(9, 4), ids(4, 9)
GaussianNLLLoss(full=True, eps=0.9) | x(3, 2), x(3, 2), x(3).exp()
PoissonNLLLoss(full=True) | x(9), ids(5, 9).double()
CTCLoss(3) | x(5, 2, 4).log_softmax(2), ids(3, 2, 2), (5, 4), (2, 1)
RNNCell(3, 4) | x(2, 3)
RNNCell(3, 4, False, "relu") | x(3), x(4)
LSTMCell(3, 4) | x(2, 3), (x(2, 4), x(2, 4))
GRUCell(3, 4) | x(2, 3), x(2, 4)
RNN(3, 4) | x(5, 2, 3)
RNN(3, 4, 2, "relu", bidirectional=True, batch_first=True) | x(5, 3), x(4, 4)
LSTM(3, 4, 2, batch_first=True, dropout=1.0) | x(2, 5, 3), (x(2, 2, 4), x(2, 2, 4))
LSTM(3, 4, 2, False, bidirectional=True, proj_size=2) | x(5, 2, 3)
LSTM(3, 4, 2, bidirectional=True) | pack(x(5, 3, 3), [2, 5, 3], False, False), (x(4, 3, 4),) * 2
GRU(3, 4, bidirectional=True) | x(5, 2, 3), x(2, 2, 4)
GRU(3, 4, batch_first=True) | pack(x(3, 5, 3), [4, 4, 1], batch_first=True)
MultiheadAttention(6, 2) | *[x(4, 2, 6)] * 3
MultiheadAttention(6, 2) | x(4, 6), x(5, 6), x(5, 6), mask(5), attn_mask=x(2, 4, 5)
MultiheadAttention(6, 3, batch_first=True) | *[x(2, 4, 6)] * 3, mask(2, 4), False, mask(6, 4, 4)
MultiheadAttention(6, 2, kdim=3, vdim=4, bias=False) | x(4, 2, 6), x(5, 2, 3), x(5, 2, 4)
MultiheadAttention(6, 2, 0, True, True, True) | *[x(4, 2, 6)] * 3, None, True, mask(4, 4), False
TransformerEncoderLayer(4, 2, 5, 0.0) | x(3, 2, 4), mask(3, 3), mask(2, 3)
TransformerEncoderLayer(4, 2, 5, 1.0, "gelu", 0.1, True, True, False) | x(2, 3, 4)
TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 5, 0.0, nn.ELU()), 2) | x(3, 2, 4), causal(3)
TransformerDecoderLayer(4, 2, 5, 0.0, norm_first=True) | x(3, 2, 4), x(5, 2, 4), None, mask(3, 5)
TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 5, 0.0), 2) | x(3, 4), x(5, 4), causal(3)
Transformer(4, 2, 1, 2, 5, 0.0) | x(5, 2, 4), x(3, 2, 4), None, None, None, mask(2, 5), mask(2, 3)
Sequential(nn.Linear(3, 4), nn.Sequential(nn.Tanh(), nn.Linear(4, 2))) | x(2, 3)
""".strip().splitlines()


def vocabulary(T, device, leaves):
    rng = np.random.default_rng(0)

    def x(*shape):
        leaves.append(T.tensor(rng.standard_normal(shape), device=device, requires_grad=True))
        return leaves[-1]

    def mask(*shape):
        return T.tensor((rng.random(shape) < 0.4) & (np.arange(shape[-1]) > 0), device=device)

    return {
        "nn": T.nn,
        "x": x,
        "mask": mask,
        "unit": lambda *shape: T.tensor(rng.random(shape), device=device),
        "ids": lambda count, *shape: T.tensor(rng.integers(0, count, shape), device=device),
        "causal": lambda n: T.nn.Transformer.generate_square_subsequent_mask(n, device, T.float64),
        "pack": T.nn.utils.rnn.pack_padded_sequence,
    }


def tensors_in(output):
    if isinstance(output, tuple):
        return [tensor for part in output for tensor in tensors_in(part)]
    return [] if output is None else [output]


def exercise(T, line, device):
    """Everything that can be seen after two calls in training and one in eval."""
    construct, call = line.split(" | ")
    leaves, rng = [], np.random.default_rng(1)
    names = vocabulary(T, device, leaves)
    names["layer"] = layer = eval(f"nn.{construct}", names).to(device, T.float64)
    weights = {
        k: T.tensor(rng.standard_normal(tuple(p.shape))) for k, p in layer.named_parameters()
    }
    layer.load_state_dict(weights, strict=False)
    outputs = []
    for training in (True, True, False):
        layer.train(training)
        outputs += tensors_in(eval(f"layer({call})", names))
    total = sum(
        (each * T.tensor(rng.standard_normal(tuple(each.shape)), device=device)).sum()
        for each in outputs
        if each.requires_grad
    )
    total.backward()
    grads = [tensor.grad for tensor in [*leaves, *layer.parameters()]]
    return layer, [*outputs, *grads, *layer.state_dict().values()]


@pytest.mark.filterwarnings("ignore:enable_nested_tensor", "ignore::UserWarning:torch")
@pytest.mark.parametrize("line", LAYERS)
def test_matches_pytorch(line, torch, device):
    layer, ours = exercise(adept, line, device)
    reference, theirs = exercise(torch, line, "cpu")
    assert list(layer.state_dict()) == list(reference.state_dict())
    assert repr(layer) == repr(reference).replace("NonDynamicallyQuantizableLinear", "Linear")
    for got, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(
            to_numpy(got), to_numpy(expected), rtol=1e-8, atol=1e-9, strict=True
        )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("padding", [[[0, 0, 1], [0, 1, 1]], [[0, 0, 1], [1, 0, 0]]])
@pytest.mark.parametrize("options", [{}, {"norm_first": True}, {"nhead": 1}, {"bias": False}])
def test_inference_leaves_in_padded_positions_what_pytorchs_does(padding, options, torch):
    def outputs(T):
        rng = np.random.default_rng(0)
        sizes = {"d_model": 4, "nhead": 2, "dim_feedforward": 3, "batch_first": True} | options
        layer = T.nn.TransformerEncoderLayer(**sizes)
        encoder = T.nn.TransformerEncoder(layer, 1, T.nn.LayerNorm(4)).double().eval()
        for parameter in encoder.parameters():
            parameter.data = T.tensor(rng.normal(size=parameter.shape))
        given = T.tensor(rng.normal(size=(2, 3, 4))), None, T.tensor(padding).bool()
        return [to_numpy(call(*given)) for call in (encoder, T.no_grad()(encoder.forward))]

    np.testing.assert_allclose(outputs(adept), outputs(torch), atol=1e-9)


def test_the_attention_weights_that_are_returned_get_no_gradient_from_the_result():
    x = adept.randn(3, 1, 4)
    out, weights = nn.MultiheadAttention(4, 2)(x, x, x, average_attn_weights=False)
    (grad,) = adept.autograd.grad(out.sum() + weights.sum(), weights)
    assert (grad == 1).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("is_packed", [False, True])
def test_cpu_autocast_keeps_the_cell_of_a_packed_or_projected_lstm_wide(is_packed, torch):
    def dtypes(T):
        lstm, x = T.nn.LSTM(2, 3, proj_size=0 if is_packed else 2), T.ones(2, 2, 2)
        with T.autocast("cpu"):
            out, state = lstm(T.nn.utils.rnn.pack_padded_sequence(x, [2, 1]) if is_packed else x)
        return [str(each.dtype).split(".")[-1] for each in (out.data, *state)]

    assert dtypes(adept) == dtypes(torch)


PUBLIC = [name for name, value in vars(nn).items() if isinstance(value, type)]
TENSORS = {"Parameter", "Buffer", "UninitializedParameter", "UninitializedBuffer"}


def test_every_layer_is_compared():
    compared = {line.split("(")[0] for line in LAYERS}
    holders = {"Module", "ModuleDict", "ModuleList", "Parameter", "ParameterDict", "ParameterList"}
    lazy = {name for name in PUBLIC if name.startswith("Lazy")}  # see test_lazy.py
    assert set(PUBLIC) - compared - lazy == holders | TENSORS | {"DataParallel"}


def arguments(function):
    found = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, getattr(p.default, "__name__", p.default)) for p in found]


@pytest.mark.parametrize("name", sorted(set(PUBLIC) - TENSORS - {"Module", "RNN", "LSTM", "GRU"}))
def test_takes_pytorchs_arguments(name, torch):
    ours, theirs = getattr(nn, name), getattr(torch.nn, name)
    deprecated = ("min_value", "max_value")
    expected = [each for each in arguments(theirs.__init__) if each[0] not in deprecated]
    if theirs.__init__ is not torch.nn.Module.__init__:
        assert arguments(ours.__init__) == expected
    if theirs.forward is not torch.nn.Module.forward:
        assert arguments(ours.forward) == arguments(theirs.forward)


@pytest.mark.filterwarnings("ignore::UserWarning:torch")
@pytest.mark.parametrize(
    "construct",
    [
        "Linear(50, 400)", "Conv1d(8, 400, 3, groups=2)", "Conv2d(4, 400, 3)",
        "ConvTranspose2d(4, 400, 3)", "Embedding(40, 40, padding_idx=0)", "LSTM(5, 100)",
        "GRUCell(5, 150)", "BatchNorm2d(3)", "RMSNorm(3)", "GroupNorm(1, 3)",
        "MultiheadAttention(400, 2, add_bias_kv=True, kdim=7)", "Transformer(400, 2, 1, 1, 400)",
    ],
)  # fmt: skip
def test_starts_from_pytorchs_distribution(construct, torch):
    from scipy.stats import ks_2samp

    adept.manual_seed(0), torch.manual_seed(0)
    ours, theirs = (eval(f"T.nn.{construct}", {"T": T}).state_dict() for T in (adept, torch))
    for key, expected in theirs.items():
        samples = [to_numpy(each).ravel()[:3000] for each in (ours[key], expected)]
        assert samples[0].dtype == samples[1].dtype
        if np.ptp(samples[1]) == 0:
            np.testing.assert_array_equal(*samples)
        else:
            assert ks_2samp(*samples, method="asymp").pvalue > 1e-4, key
            assert math.isclose(samples[0].std(), samples[1].std(), rel_tol=0.15), key


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("Conv2d(3, 4, 1, groups=2)", ValueError, "must divide"),
        ("Conv2d(3, 4, 3, stride=2, padding='same')", ValueError, "stride of 1"),
        ("Conv2d(3, 4, 3, padding_mode='wrap')", ValueError, "circular"),
        ("ConvTranspose1d(1, 1, 2, 2)(ones(1, 1, 3), output_size=[9])", ValueError, r"\[6\] to"),
        ("BatchNorm2d(3)(ones(2, 3))", ValueError, "height, width"),
        ("Unfold(3)(ones(1, 1, 2, 4))", RuntimeError, "does not fit"),
        ("Fold(3, 2)(ones(1, 4, 5))", RuntimeError, r"\(N, C·4, 4\)"),
        ("LocalResponseNorm(2)(ones(2, 3))", ValueError, "3 or more"),
        ("MarginRankingLoss()(ones(2, 1), ones(2), ones(2))", RuntimeError, r"input1 \(2, 1\)"),
        ("CosineEmbeddingLoss()(*[ones(2, 1)] * 3)", RuntimeError, r"a target \(N,\)"),
        ("TripletMarginLoss(0)(*[ones(2, 1)] * 3)", ValueError, "above 0"),
        ("GroupNorm(2, 3)", ValueError, "do not divide"),
        ("Dropout(1.5)", ValueError, "between 0 and 1"),
        ("Embedding(3, 2, sparse=True)", NotImplementedError, "sparse"),
        ("LSTM(3, 4)(ones(5, 2, 7))", RuntimeError, "3 features"),
        ("LSTM(3, 4)(ones(5, 2, 3), ones(1, 2, 4))", RuntimeError, r"\(1, 2, 4\) and \(1, 2, 4\)"),
        ("GRU(3, 4, batch_first=True)(ones(2, 5, 3), ones(2, 1, 4))", RuntimeError, "1, 2, 4"),
        ("GRU(3, 4, proj_size=2)", ValueError, "Only an LSTM"),
        ("RNN(3, 4)(ones(0, 2, 3))", RuntimeError, "one step"),
        ("MultiheadAttention(5, 2)", AssertionError, "must divide"),
        ("MultiheadAttention(2, 1)(ones(3, 1, 2), *[ones(3, 4, 2)] * 2)", RuntimeError, "batch"),
        ("MultiheadAttention(2, 1)(*[ones(3, 2)] * 3, attn_mask=ones(3))", RuntimeError, "3, 3"),
        ("MultiheadAttention(2, 1)(*[ones(3, 2)] * 3, is_causal=True)", RuntimeError, "attn_mask"),
    ],
)
def test_explains_bad_input(code, error, message):
    with pytest.raises(error, match=message):
        eval(f"nn.{code}", {"nn": nn, "ones": adept.ones})


def test_batch_norm_counts_only_batches_that_it_used():
    from adept.graph.state import changed_state

    norm = nn.BatchNorm1d(2)
    with pytest.raises(ValueError):
        norm(adept.ones(1, 2))
    with changed_state(buffers_frozen=True):
        norm(adept.ones(3, 2))
    assert (norm.num_batches_tracked.item(), norm.running_mean.tolist()) == (0, [0, 0])
