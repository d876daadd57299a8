"""The models of `gpu_workloads.py`: their numbers, and what a step of each asks of a GPU."""

import importlib.util
import json
import subprocess
import sys

import numpy as np
import pytest

import adept
from benchmarks import gpu as benchmark
from tests.ops.table import to_numpy
from tests.support.gpu_workloads import GPU_WORKLOADS, gpt_with_dropout
from tests.support.needs import missing


@pytest.mark.parametrize("workload", [w for w in GPU_WORKLOADS if w is not gpt_with_dropout])
def test_loss_and_gradients_match_pytorch(workload, kernel_gpu, torch):
    def results(T, device):
        loss_of_a_batch, model = workload(T, device, "small")
        # In float32, rounding would decide some of the ReLUs.
        model.double().register_forward_pre_hook(
            lambda _, given: given[0].double() if given[0].is_floating_point() else None
        )
        loss = loss_of_a_batch()
        loss.backward()
        return {"loss": loss} | {name: p.grad for name, p in model.named_parameters()}

    ours, theirs = results(adept, kernel_gpu), results(torch, "cpu")
    assert ours.keys() == theirs.keys()
    for name in ours:
        mine, expected = to_numpy(ours[name]), to_numpy(theirs[name])
        np.testing.assert_allclose(mine, expected, 1e-8, 1e-11, err_msg=name)


def counted(root, size, *names):
    if sys.platform != "linux":
        pytest.skip("the dry run works only on Linux")
    if importlib.util.find_spec("cupy") is None:
        missing("needs cupy, which is not installed")
    command = [sys.executable, "-m", "benchmarks.gpu_counts", "--json", "--size", size, *names]
    return json.loads(subprocess.check_output(command, cwd=root))


def test_a_step_takes_few_launches_and_uploads_nothing(pytestconfig):
    most = {"wide_mlp": 60, "resnet18": 450, "gpt": 600, "gpt_with_dropout": 650, "lstm": 1200}
    counts = counted(pytestconfig.rootpath, "thin", "wide_mlp", "gpt", "gpt_with_dropout", "lstm")
    counts |= counted(pytestconfig.rootpath, "full", "resnet18")  # its launches go by its sizes
    assert {n: each["launches"] for n, each in counts.items() if each["launches"] > most[n]} == {}
    assert {each["uploaded"] for each in counts.values()} == {0}
    assert max(each["syncs"] for each in counts.values()) <= 2  # to check token ids and labels
    assert counts["resnet18"]["allocated"] < 7.7 * 2**30
    assert counts["resnet18"]["peak"] < 0.8 * 2**30


def test_the_benchmark_prints_its_tables(simulated_gpus, torch, capsys):
    def here(function, *args):
        return json.loads(json.dumps(function(*args)))

    assert benchmark.gpu_name() is None
    benchmark.compare("a simulated GPU", ["gpt"], 1, "small", "cpu", here)
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if "|" in line]
    assert [len(row) for row in rows] == [11, 11, 11, 3, 3, 3]
    assert rows[2][0] == "| gpt" and float(rows[2][1]) > 0
