import array
import operator
import pickle
import sys
import threading

import numpy as np
import pytest

import adept
from adept import Shape, Tensor, TensorProperties, device_t, dtype_t

DTYPES = {
    "Float32": np.float32, "Float64": np.float64, "Int32": np.int32, "Int64": np.int64,
    "Int8": np.int8, "UInt8": np.uint8, "Bool": np.bool_,
}  # fmt: skip


def matrix(device):
    return Tensor([1, 5, 3, 7, 2, 7], TensorProperties(Shape([2, 3]), device))


@pytest.mark.parametrize("name", DTYPES)
def test_the_enums_go_wherever_a_dtype_or_device_does(name, gpu):
    dtype = getattr(dtype_t, name)
    made = [
        Tensor([1, 0], TensorProperties([2], device_t.GPU, dtype)),
        adept.ones(2, dtype=dtype, device=device_t.GPU),
        adept.ones(2).to(device_t.GPU, dtype),
    ]
    for x in made:
        assert (str(x.device), x.to(device_t.CPU).numpy().dtype) == (gpu, DTYPES[name])


def test_shape():
    shape = Shape([2, 3])
    assert (shape.dims(), shape.dim(1), shape.numel(), Shape([]).numel()) == ([2, 3], 3, 6, 1)
    x = matrix("cpu")
    assert x.shape == x.shape() == shape and isinstance(x.shape(), Shape)
    with pytest.raises(IndexError):
        shape.dim(2)


def test_properties(simulated_gpus):
    assert TensorProperties([2]) == TensorProperties(Shape([2]), device_t.CPU, dtype_t.Float32, 0)
    props = TensorProperties([2], device=device_t.GPU, dtype=dtype_t.Int8, device_id=1)
    x = Tensor.zero(props)
    assert str(x.device) == "cuda:1"
    assert x.properties() == props == pickle.loads(pickle.dumps(props))
    assert (props.shape.dims(), props.device, props.device_id) == ([2], device_t.GPU, 1)


@pytest.mark.parametrize(
    ("args", "error"),
    [
        (([-1],), ValueError),
        ((3,), TypeError),
        (([1], "tpu"), RuntimeError),
        (([1], device_t.CPU, "float"), TypeError),
        (([1], device_t.GPU, dtype_t.Int8, -1), ValueError),
        (([1], "cuda:1", dtype_t.Int8, 2), ValueError),
    ],
)
def test_bad_properties_raise(args, error):
    with pytest.raises(error):
        TensorProperties(*args)


@pytest.mark.parametrize("values", [[1] * 5, [1] * 7, [], [[1, 2, 3], [4, 5, 6]]])
def test_a_list_of_the_wrong_length_raises(values):
    with pytest.raises(ValueError, match="6 numbers"):
        Tensor(values, TensorProperties([2, 3]))


@pytest.mark.parametrize("number", [-256, -255, -1, 255, 256, 2.5, float("nan")])
def test_a_number_must_fit_its_dtype_as_in_pytorch(torch, number):
    props = TensorProperties([1], dtype=dtype_t.UInt8)
    try:
        expected = torch.tensor([number], dtype=torch.uint8).tolist()
    except RuntimeError:
        with pytest.raises(RuntimeError, match="does not fit"):
            Tensor([number], props)
    else:
        assert Tensor([number], props).tolist() == expected


@pytest.mark.parametrize("dtype", DTYPES.values())
def test_a_buffer_is_copied_whatever_its_strides(dtype):
    kept = dtype if np.dtype(dtype).name in ("float64", "int32") else np.float32
    source = (np.arange(24) % 5).astype(dtype).reshape(4, 6)
    for view in (source, source.T, source[::-2, 1::2]):
        for x in (Tensor(view), Tensor(memoryview(view))):
            assert x.numpy().dtype == kept and x.tolist() == view.tolist()
            assert not np.shares_memory(x.numpy(), source)


def test_pythons_own_buffers():
    assert Tensor(array.array("d", [0.1])).tolist() == [0.1]
    for raw in (b"\x01\xff", bytearray(b"\x01\xff")):
        assert (Tensor(raw).tolist(), Tensor(raw).dtype) == ([1, 255], dtype_t.Float32)


def test_factories(device):
    props = TensorProperties([100, 100], device, dtype_t.Float64)
    adept.manual_seed(0)
    made = Tensor.zero(props), Tensor.uniform(2, 3, props), Tensor.normal(5, 2, props)
    assert {x.properties() for x in (*made, Tensor.empty(props))} == {props}
    zero, uniform, normal = (x.cpu().numpy() for x in made)
    assert not zero.any()
    assert 2 <= uniform.min() < 2.01 and 2.99 < uniform.max() < 3
    assert (normal.mean(), normal.std()) == pytest.approx((5, 2), abs=0.1)
    assert Tensor.stack([matrix(device)] * 4).shape() == (4, 2, 3)


def test_moves_return_a_tensor(simulated_gpus):
    x = matrix("cpu")
    moved = x.gpu(), x.gpu(1), x.to(device_t.GPU, 1), x.to(device_t.GPU, device_id=1), x.gpu().cpu()
    assert [str(y.device) for y in moved] == ["cuda:0", "cuda:1", "cuda:1", "cuda:1", "cpu"]
    assert all(y.tolist() == x.tolist() for y in moved) and x.device is device_t.CPU
    assert x.to(device_t.CPU, 0) is x
    assert x.to(device_t.CPU, dtype_t.Int8).dtype is dtype_t.Int8
    assert x.to(x.dtype, False, True) is not x
    with pytest.raises(TypeError, match="one device"):
        x.to("cpu", "cuda")


def test_clone_and_copy_from(device):
    x = matrix(device)
    y = x.clone()
    y.copy_from(Tensor.zero(TensorProperties([2, 3])))
    assert (x.sum().item(), y.sum().item(), y.device) == (25, 0, x.device)
    with pytest.raises(ValueError, match="equal shapes"):
        x.copy_from(x[0])


def test_at(device):
    x = matrix(device)
    assert (x.at([1, 0]), type(x.at([1, 0])), type(x.int().at([0, 0]))) == (7, float, int)
    for coords in ([2, 0], [0, 3], [-1, 0], [0], [0, 0, 0]):
        with pytest.raises(IndexError, match="out of range"):
            x.at(coords)


def test_the_methods_agree_with_numpy(device):
    x = matrix(device)
    a = x.cpu().numpy()
    pairs = [
        (x.transpose2d(), a.T),
        (x.matmul(x.transpose2d()), a @ a.T),
        (x.clone().exp_(), np.exp(a)),
        (x.clone().sqrt_(), np.sqrt(a)),
        (x.sqrt(), np.sqrt(a)),
        (x.unsqueeze(1), a[:, None]),
        (x.unsqueeze(1).squeeze(1), a),
        (x.reshape(Shape([3, 2])), a.reshape(3, 2)),
        (x.sum(), a.sum()),
        (x.mean(), a.mean()),
        (x.softmax_last_dim(), np.exp(a) / np.exp(a).sum(-1, keepdims=True)),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours.cpu().numpy(), theirs, rtol=1e-5, strict=True)
    with pytest.raises(ValueError, match="matrix"):
        x[0].transpose2d()


def test_max_last_dim_keeps_the_axis_and_takes_the_first_tie(device):
    values, indices = matrix(device).max_last_dim()
    assert (values.tolist(), indices.tolist()) == ([[5], [7]], [[1], [0]])
    assert indices.dtype is dtype_t.Int32


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_operators_leave_their_operands_alone(name, device):
    x, y, function = matrix(device), matrix(device) + 1, getattr(operator, name)
    before = x.tolist(), y.tolist()
    function(x, y), function(x, 2), function(2, y)
    assert (x.tolist(), y.tolist()) == before


def test_a_gpu_tensor_refuses_numpy(gpu):
    for convert in (np.asarray, np.array, Tensor.numpy):
        with pytest.raises(TypeError, match=r"\.cpu\(\)"):
            convert(matrix(gpu))


def test_a_cpu_tensor_is_a_buffer():
    x = matrix("cpu")
    view = memoryview(x) if sys.version_info >= (3, 12) else x.__buffer__(0)
    x[0, 0] = 9
    view[1, 0] = 8
    assert view.tolist() == x.tolist() == [[9, 5, 3], [8, 2, 7]]


@pytest.mark.parametrize("work", ["construct", "copy_from", "upload", "download", "share"])
def test_long_copies_let_other_threads_run(work, gpu, segments):
    host = np.ones(2**22, np.float32)
    x, y = Tensor(host), Tensor(host).gpu()
    copy = {
        "construct": lambda: Tensor(host),
        "copy_from": lambda: x.clone().copy_from(x),
        "upload": x.gpu,
        "download": y.cpu,
        "share": lambda: x.clone().share_memory(),
    }[work]
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the other thread can run only if the copy lets it
    try:
        go.set()
        overlapped = any(copy() is not None and ran.is_set() for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert overlapped
