"""What summaries add to a recorded training step of distilgpt2.

Run `python -m benchmarks.summaries [--tokens N ...]`. It needs the weights that the last notebook
downloads. Each step is recorded as under `%load_ext adept`, with its limit of 256 MiB. The time
inside summarising is set against the rest of the same step, so other load falls on both alike.
"""

import argparse
import os
import statistics
import time

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin, and that is CPU time

import adept
from adept.capturing.logs.bounded import BoundedLog
from adept.capturing.logs.recorder import LogRecorder
from adept.graph.state import changed_state
from adept.nn import functional as F
from benchmarks.timing import print_table
from tests.test_notebooks import read

OPTIMIZERS = {"none": None, "SGD": adept.optim.SGD, "AdamW": adept.optim.AdamW}


class TimedLog(BoundedLog):
    seconds = 0.0

    def _summarise(self, among=None):
        started = time.process_time()
        try:
            return super()._summarise(among)
        finally:
            self.seconds += time.process_time() - started


def distilgpt2():
    names = {}
    for cell in read("07-pretrained-transformer").cells:
        if "model" in cell.metadata.get("tags", ()):
            exec(cell.source, names)
    return names["model"]


def measure(model, tokens, kind, ends_cell, rounds):
    """The median seconds of a step without its summaries, and the share that they add."""
    optimizer = kind and kind(model.parameters(), lr=1e-6)
    log, samples = TimedLog(256 * 2**20, 100_000, ""), []
    with changed_state(recorders=(LogRecorder(log),)):
        for _ in range(1 + rounds):
            log.seconds, started = 0.0, time.process_time()
            model.zero_grad()
            F.cross_entropy(model(tokens[:-1]), tokens[1:]).backward()
            if optimizer:
                optimizer.step()
            if ends_cell:
                log.trim()
            rest = time.process_time() - started - log.seconds
            samples.append((rest, log.seconds / rest))
    log.close()
    return [statistics.median(column) for column in zip(*samples[1:])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="*", default=[10, 256])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    model, rows = distilgpt2(), []
    adept.manual_seed(0)
    for count in options.tokens:
        tokens = adept.randint(50257, (count + 1,))
        for name, kind in OPTIMIZERS.items():
            _, in_loop = measure(model, tokens, kind, False, options.rounds)
            step, at_end = measure(model, tokens, kind, True, options.rounds)
            rows.append([count, name, f"{step * 1e3:.0f}", f"{in_loop:+.1%}", f"{at_end:+.1%}"])
    header = ["tokens", "optimizer", "step, ms", "inside a loop", "last step of a cell"]
    print_table("What summaries add to a recorded step of distilgpt2", header, rows)


if __name__ == "__main__":
    main()
