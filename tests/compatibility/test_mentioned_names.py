"""Names that programs mention give the true answer for one eager process, or raise."""

import importlib
import multiprocessing
import operator
import struct

import pytest

import adept
from adept import nn
from adept.utils.data import DistributedSampler
from tests.support.needs import need_module


@pytest.mark.parametrize(
    "mark",
    [
        adept.compile,
        adept.compile(mode="max-autotune"),
        adept.compiler.disable,
        adept.fx.wrap,
        adept.jit.script,
        adept.jit.ignore,
        adept.jit.ignore(drop=True),
    ],
)
def test_what_would_be_compiled_runs_as_it_is(mark):
    layer = nn.Linear(2, 2)
    assert mark(layer) is layer


@pytest.mark.parametrize(
    "use",
    [
        lambda: adept.compile(abs, backend=print),
        lambda: adept.distributed.init_process_group("gloo"),
        lambda: adept.distributed.get_rank(),
        lambda: adept.jit.trace(abs, adept.ones(1)),
        lambda: adept.distributed.all_reduce(adept.ones(1)),
        lambda: nn.parallel.DistributedDataParallel(nn.ReLU()),
        lambda: DistributedSampler(range(3)),
        lambda: adept.hub.load_state_dict_from_url("weights.pt"),
    ],
)
def test_really_using_what_is_not_there_raises(use):
    with pytest.raises(NotImplementedError, match="adept"):
        use()


def test_data_parallel_runs_on_the_first_gpu(simulated_gpus):
    with pytest.warns(UserWarning, match="only the first"):
        wrapped = nn.DataParallel(nn.Linear(2, 3), [1, "cuda:0"], output_device=0)
    x = adept.ones(4, 2)
    result = wrapped(input=x)
    assert [str(each.device) for each in (result, wrapped.module.bias)] == ["cuda:0", "cuda:1"]
    assert adept.equal(result.cpu(), wrapped.module(x.cuda(1)).cpu())
    assert list(wrapped.state_dict()) == ["module.weight", "module.bias"]


@pytest.mark.parametrize(("size", "drop_last"), [(7, False), (7, True), (1, False), (0, False)])
def test_a_sampler_divides_a_dataset_as_in_pytorch(size, drop_last, torch):
    def shares(kind, shuffle):
        return [list(kind(range(size), 3, rank, shuffle, 0, drop_last)) for rank in range(3)]

    theirs = shares(torch.utils.data.DistributedSampler, False)
    assert shares(DistributedSampler, False) == theirs
    assert len(set().union(*shares(DistributedSampler, True))) == len(set().union(*theirs))


def test_every_layer_is_in_the_file_where_pytorch_has_it(torch):
    for name in set(nn.modules.__all__) & set(torch.nn.modules.__all__):
        home = getattr(torch.nn, name).__module__.replace("torch", "adept")
        assert getattr(importlib.import_module(home), name) is getattr(nn, name)


def test_multiprocessing_is_that_of_python():
    assert adept.multiprocessing.Process is multiprocessing.Process


def test_the_number_of_threads_can_be_set():
    before = adept.get_num_threads()
    try:
        adept.set_num_threads(2)
        assert adept.get_num_threads() == 2
    finally:
        adept.set_num_threads(before)


def test_a_timer_runs_its_statement_after_a_warm_up(device):
    x = adept.zeros((), device=device)
    measured = adept.utils.benchmark.Timer("x.add_(1)", globals={"x": x}).timeit(3)
    assert (x.item(), measured.number_per_run, measured.times) == (5, 3, [measured.mean])


def test_events_need_recording(gpu):
    start, end = adept.cuda.Event(enable_timing=True), adept.cuda.Event(enable_timing=True)
    start.record()
    with pytest.raises(RuntimeError, match="record"):
        start.elapsed_time(end)
    end.record()
    assert start.elapsed_time(end) >= 0


def test_tensorboard_logs_take_tensors(tmp_path, device):
    need_module("onnx")
    events = need_module("tensorboardX.proto.event_pb2")
    x = adept.arange(4.0, device=device, requires_grad=True)
    with adept.utils.tensorboard.SummaryWriter(tmp_path) as writer:
        writer.add_scalar("loss", x.sum().bfloat16(), 3)
        writer.add_histogram("weights", values=x)
        model = nn.Sequential(nn.Linear(4, 2), nn.Dropout()).to(device)
        writer.add_graph(model, x)
    assert model.training
    (file,) = tmp_path.iterdir()
    content, values = file.read_bytes(), []
    while content:  # a length, then an event, each followed by a checksum
        (size,) = struct.unpack_from("<Q", content)
        values += events.Event.FromString(content[12 : 12 + size]).summary.value
        content = content[16 + size :]
    assert b"Gemm" in file.read_bytes() or b"MatMul" in file.read_bytes()
    assert (values[0].simple_value, values[1].histo.sum) == (6, 6)


@pytest.mark.parametrize(
    "path",
    [
        "fft",
        "view_as_complex",
        "cuda.Stream",
        "jit.freeze",
        "multiprocessing.spawn",
        "autograd.profiler_legacy",
        "distributions.Wishart",
        "linalg.eig",
        "nn.SyncBatchNorm",
        "nn.functional.conv_tbc",
        "nn.parallel.replicate",
        "optim.SparseAdam",
        "utils.benchmark.Fuzzer",
        "utils.data.IterDataPipe",
    ],
)
def test_a_name_that_only_pytorch_has_says_so_and_a_typo_does_not(path):
    with pytest.raises(AttributeError, match=rf"has torch\.{path},.*%load_ext adept\.pytorch"):
        operator.attrgetter(path)(adept)
    with pytest.raises(AttributeError, match=r"^module 'adept[\w.]*' has no attribute '\w+'$"):
        operator.attrgetter(path + "q")(adept)


def test_layers_have_the_bases_that_programs_look_for():
    modules = nn.modules
    assert isinstance(nn.GRU(1, 1), modules.rnn.RNNBase)
    assert isinstance(nn.LSTMCell(1, 1), modules.rnn.RNNCellBase)
    assert isinstance(nn.Dropout2d(), modules.dropout._DropoutNd)
    assert isinstance(nn.MaxPool1d(1), modules.pooling._MaxPoolNd)
    assert not isinstance(nn.Conv1d(1, 1, 1), modules.conv._ConvTransposeNd)
    assert nn.ReLU().compile(mode="default") is None
