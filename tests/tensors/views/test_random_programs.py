import contextlib
import gc

import numpy as np
import pytest

import adept
from adept.graph.recorder import Recorder
from adept.graph.state import changed_state
from adept.graph.values import Value, fetch
from tests.tensors.views.programs import Author, Run, SharingAuthor, written_by_pytorch

SEEDS, LENGTH = 20, 30


def run_on_adept(program, device):
    run = Run(adept, device)
    for line, raises in program:
        with pytest.raises(RuntimeError) if raises else contextlib.nullcontext():
            run.execute(line)
    return run


def listing(seed, program):
    return "\n".join([f"seed {seed}", *[line for line, _ in program]])


@pytest.mark.parametrize("recording", [contextlib.nullcontext, adept.record])
@pytest.mark.parametrize("create_graph", [False, True])
def test_values_and_gradients_match_pytorch(recording, create_graph, device, torch):
    first = SEEDS * (2 * create_graph + (recording is adept.record))
    for seed in range(first, first + SEEDS):
        program, names, expected = written_by_pytorch(torch, seed, LENGTH, create_graph)
        with recording():
            found = run_on_adept(program, device).finish(names, create_graph)
        assert len(found) == len(expected)
        for ours, theirs in zip(found, expected):
            message = listing(seed, program)
            np.testing.assert_allclose(ours, theirs, 1e-9, 1e-9, err_msg=message, strict=True)


@pytest.mark.parametrize("recording", [contextlib.nullcontext, adept.record])
def test_memory_is_shared_with_numpy_as_in_pytorch(recording, torch):
    first = 3 * SEEDS * (recording is adept.record)
    for seed in range(first, first + 3 * SEEDS):
        program, names, expected = written_by_pytorch(torch, seed, 40, False, SharingAuthor)
        with recording():
            found = run_on_adept(program, "cpu").finish(names, False)
        for ours, theirs in zip(found, expected, strict=True):
            message = listing(seed, program)
            np.testing.assert_allclose(ours, theirs, 1e-9, 1e-9, err_msg=message, strict=True)


class Witness(Recorder):
    """Keeps what each op hands to recorders, beside a copy made at that moment."""

    def __init__(self):
        self.seen = []

    def on_op(self, call, held):
        for value, kept in zip([*call.inputs, *call.outputs], held):
            if isinstance(value, Value):
                self.seen.append((value, kept, on_host(value, kept).copy()))


def on_host(value, kept):
    return value.device._backend.download(fetch(kept))


def test_recorded_values_never_change(device, torch):
    for seed in range(SEEDS):
        author = SharingAuthor if device == "cpu" and seed % 2 else Author
        program, names, _ = written_by_pytorch(torch, seed, LENGTH, False, author)
        witness = Witness()
        with changed_state(recorders=(witness,)):
            run_on_adept(program, device).finish(names, False)
        assert witness.seen
        for value, kept, then in witness.seen:
            assert then.shape == value.shape
            np.testing.assert_array_equal(on_host(value, kept), then, listing(seed, program))


@pytest.mark.parametrize("recording", [contextlib.nullcontext, adept.record])
def test_programs_leave_no_reference_cycles(recording, device, torch):
    written = [written_by_pytorch(torch, seed, LENGTH, False) for seed in range(10)]
    gc.collect()
    gc.disable()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        for program, names, _ in written:
            with recording():
                run = run_on_adept([step for step in program if not step[1]], device)
                run.finish(names, False)
            run.scope.clear()
            vars(run).clear()
        gc.collect()
        ours = {type(each) for each in gc.garbage if type(each).__module__.startswith("adept")}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()
    assert ours == set()
