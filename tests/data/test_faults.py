"""Each program here ends by checking that it left no process and no segment."""

import os
import signal
import textwrap

import pytest

from tests.support.needs import need_module
from tests.variables.processes import AS_SCRIPT, PATIENCE, finish, run, start

pytestmark = pytest.mark.usefixtures("segments")

PRELUDE = """
import gc, os, signal, sys, time
import adept
from adept.utils.data import DataLoader, Dataset

gc.disable()

class Samples(Dataset):
    def __init__(self, at_9=lambda: None):
        self.at_9, self.table = at_9, adept.ones(40, 1000)
    def __len__(self):
        return 40
    def __getitem__(self, index):
        if index == 9:
            self.at_9()
        return self.table[index], os.getpid()

def stall():
    print("stalled")
    time.sleep(600)
"""
NOTHING_LEFT = """
assert os.listdir(os.environ["ADEPT_SHARED_MEMORY_DIR"]) == []
try:
    print("a child is left", os.waitpid(-1, os.WNOHANG))
except ChildProcessError:
    print("clean")
"""


def program(body, ending=NOTHING_LEFT):
    return start(PRELUDE + textwrap.dedent(body) + ending, start_new_session=True)


def test_a_normal_end():
    body = "batches = iter(DataLoader(Samples(), 4, num_workers=2)); print(len(list(batches)))"
    assert finish(program(body)) == "10\nclean"


def test_an_early_break():
    assert finish(program("for _ in DataLoader(Samples(), num_workers=2): break")) == "clean"


def test_an_exception_whose_traceback_is_kept():
    out = finish(
        program("""
        try:
            for _ in DataLoader(Samples(lambda: 1 / 0), num_workers=2): pass
        except ZeroDivisionError as error:
            kept = error
        """)
    )
    assert out == "clean"


@pytest.mark.parametrize(
    ("death", "told"),
    [("os.kill(os.getpid(), signal.SIGKILL)", "signal 9"), ("os._exit(3)", "exit code 3")],
)
def test_a_worker_dies(death, told):
    out = finish(
        program(f"""
        batches = iter(DataLoader(Samples(lambda: {death}), num_workers=2))
        try:
            list(batches)
        except RuntimeError as error:
            print(error)
        """)
    )
    assert "worker 1" in out and told in out and out.endswith("clean")


def test_a_death_is_noticed_while_waiting_for_another_worker():
    out = finish(
        program("""
        try:
            for index, (_, pid) in enumerate(DataLoader(Samples(stall), num_workers=2)):
                if index == 8:
                    os.kill(pid.item(), signal.SIGKILL)
        except RuntimeError as error:
            print(error)
        """)
    )
    assert "worker 0" in out and out.endswith("clean")


def test_persistent_workers_start_again_after_a_death_and_end_with_their_loader():
    out = finish(
        program("""
        loader = DataLoader(Samples(), 4, num_workers=1, persistent_workers=True)
        os.kill(list(loader)[0][1][0].item(), signal.SIGKILL)
        try:
            list(loader)
        except RuntimeError:
            print("died")
        print(len(list(loader)))
        del loader
        """)
    )
    assert out == "died\n10\nclean"


def test_a_timeout():
    out = finish(
        program("""
        try:
            list(DataLoader(Samples(stall), sampler=[9], num_workers=1, timeout=0.3))
        except RuntimeError as error:
            print(error)
        """)
    )
    assert "timed out after 0.3 seconds" in out and out.endswith("clean")


@pytest.mark.parametrize(
    "loop",
    [
        "for _ in DataLoader(Samples(stall), num_workers=2): pass",
        "for _ in DataLoader(Samples(), num_workers=2): stall()",
        "for _ in (iter(DataLoader(Samples(), num_workers=2)), stall())[0]: pass",
    ],
    ids=["waiting", "training", "starting"],
)
def test_an_interrupt_of_the_whole_group(loop):
    process = program(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            {loop}
        except KeyboardInterrupt as error:
            kept = error
    """)
    assert process.stdout.readline().startswith("stalled")
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process) == "clean"


def test_a_program_that_ends_in_the_middle_of_an_epoch():
    body = "batches = iter(DataLoader(Samples(), num_workers=2)); print(next(batches)[1].item())"
    worker = int(finish(program(body, ending="")))
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def test_workers_end_when_their_parent_is_killed():
    process = program("for _ in DataLoader(Samples(stall), num_workers=2): pass")
    process.stdout.readline()
    process.kill()
    # The workers write to these pipes too, so the pipes close only when they have ended.
    assert process.communicate(timeout=PATIENCE) == ("", "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_that_is_killed_leaves_no_shared_memory(segments, number):
    process = program("for _ in DataLoader(Samples(), num_workers=2): stall()")
    process.stdout.readline()
    os.killpg(process.pid, number)
    assert process.communicate(timeout=PATIENCE) == ("", "")
    assert os.listdir(segments) == []


def test_the_programs_handler_of_sigterm_does_not_run_in_its_workers():
    out = finish(
        program("""
        signal.signal(signal.SIGTERM, lambda *_: print("saved a checkpoint"))
        try:
            list(DataLoader(Samples(lambda: signal.raise_signal(signal.SIGTERM)), num_workers=1))
        except RuntimeError as error:
            print(error)
        """)
    )
    assert "signal 15" in out and "checkpoint" not in out and out.endswith("clean")


def test_a_fork_of_the_program_starts_its_own_persistent_workers():
    out = finish(
        program("""
        loader = DataLoader(Samples(), 40, num_workers=1, persistent_workers=True)
        worker = lambda: list(loader)[0][1][0].item()
        first = worker()
        if not (child := os.fork()):
            print(worker() != first)
            del loader
            os._exit(0)
        os.waitpid(child, 0)
        print(worker() == first)
        del loader
        """)
    )
    assert out == "True\nTrue\nclean"


@pytest.mark.parametrize("method", [None, "spawn", "forkserver"])
def test_a_script_needs_no_guard(tmp_path, method):
    loader = f"DataLoader(Samples(), 8, num_workers=1, multiprocessing_context={method!r})"
    (tmp_path / "script.py").write_text(PRELUDE + f"print(len(list({loader})))")
    assert run(AS_SCRIPT, tmp_path / "script.py") == "5"


def test_a_spawned_worker_runs_the_top_of_a_script_that_has_a_guard(tmp_path):
    (tmp_path / "script.py").write_text("""
import multiprocessing, string
from adept.utils.data import DataLoader
string.digits = "changed"

def collate(samples):
    return string.digits, type(multiprocessing.current_process()).__name__

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    print(*next(iter(DataLoader([1], collate_fn=collate, num_workers=1))))
""")
    assert run(AS_SCRIPT, tmp_path / "script.py") == "changed SpawnProcess"


def test_workers_start_while_other_threads_multiply_matrices_and_start_theirs(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    out = finish(
        program("""
        import numpy as np, threading, threadpoolctl, warnings
        warnings.filterwarnings("ignore", ".*multi-threaded")  # from Python 3.12, at any such fork
        before = threadpoolctl.threadpool_info()
        matrix, done = np.ones((300, 300)), threading.Event()
        def multiply():
            while not done.is_set(): matrix @ matrix
        def load():
            for _ in range(3):
                list(DataLoader([1], collate_fn=lambda _: (matrix @ matrix).sum(), num_workers=1))
        busy, other = threading.Thread(target=multiply), threading.Thread(target=load)
        busy.start(), other.start(), load(), other.join(), done.set(), busy.join()
        print(threadpoolctl.threadpool_info() == before)
        """)
    )
    assert out == "True\nclean"


def test_workers_in_a_real_kernel_with_a_busy_thread():
    nbclient, nbformat = need_module("nbclient"), need_module("nbformat")
    cells = [
        """
        %load_ext adept
        import threading, numpy as np, adept
        from adept.utils.data import DataLoader
        class Cell:
            def __len__(self): return 4
            def __getitem__(self, i):
                print("sample", i)
                return adept.ones(2) * 6 // (3 - i) if i < 3 else {}["missing"]
        done = threading.Event()
        def busy():
            while not done.is_set():
                adept.rand(100_000).sum(), np.random.rand(100_000)
        threading.Thread(target=busy, daemon=True).start()
        """,
        """
        for _ in range(5):
            seen = []
            try:
                for batch in DataLoader(Cell(), num_workers=2, timeout=60):
                    seen.append(batch.sum().item())
            except KeyError as error:
                assert '{}["missing"]' in str(error)
                seen.append("raised")
            assert seen == [4, 6, 12, "raised"]
        done.set()
        """,
    ]
    notebook = nbformat.v4.new_notebook()
    notebook.cells = [nbformat.v4.new_code_cell(textwrap.dedent(cell)) for cell in cells]
    nbclient.NotebookClient(notebook, timeout=PATIENCE).execute()
    assert "sample" in "".join(output.text for output in notebook.cells[1].outputs)


def test_full_shared_memory_in_a_worker():
    out = finish(
        program("""
        import resource
        limit = lambda worker: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        try:
            list(DataLoader(Samples(), num_workers=1, worker_init_fn=limit))
        except OSError as error:
            print(error)
        """)
    )
    assert "bytes of shared memory" in out and out.endswith("clean")


def test_a_class_from_a_notebook_cell_with_its_source_in_the_traceback():
    need_module("IPython")
    out = finish(
        program("""
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config
        shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
        shell.run_cell('''
        from adept.utils.data import DataLoader, Dataset
        top = 6
        class Cell(Dataset):
            def __len__(self): return 3
            def __getitem__(self, i):
                return top // (2 - i)
        ''', store_history=True)
        shell.run_cell('''
        try:
            for batch in DataLoader(Cell(), num_workers=1): print(batch.tolist())
        except ZeroDivisionError as error:
            print(error)
        ''')
        """)
    )
    assert out.startswith("[3]\n[6]") and "return top // (2 - i)" in out and out.endswith("clean")
