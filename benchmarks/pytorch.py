"""What recording adds to a step of real PyTorch, and how long its pass takes to open.

Run `python -m benchmarks.pytorch [small_mlp mlp transformer distilgpt2]`. Plain and recorded steps
take turns on one model and one thread. torchlens is measured beside them if it is installed.
"""

import importlib.util
import statistics
import sys
import time

import torch
import transformers

import adept
from adept.capturing.logs.bounded import BoundedLog
from adept.pytorch import recording
from benchmarks.timing import milliseconds, print_table, ratio
from tests.support import workloads

SENTENCE = "The quick brown fox jumps over the lazy dog, and then it runs away into the forest."
ROUNDS = 15


def distilgpt2(T):
    name = "distilbert/distilgpt2"
    ids = transformers.AutoTokenizer.from_pretrained(name)(SENTENCE, return_tensors="pt").input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(name).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)

    def step():
        optimizer.zero_grad()
        step.loss = model(ids, labels=ids).loss
        step.loss.backward()
        optimizer.step()

    step.inputs = ids
    return step, model


def mean_time(step, count):
    """Of all but the first, which clears up after the other side. One line runs them all."""
    ends = []
    for _ in range(count + 1):
        step()
        ends.append(time.process_time())
    return (ends[-1] - ends[0]) / count


def measure(step):
    """One log serves all the rounds, as a notebook's does, so that it is full and lets go."""
    count = max(3, round(0.3 / mean_time(step, 2)))
    log, plain, recorded = BoundedLog(256 << 20, 100_000, ""), [], []
    for _ in range(ROUNDS):
        plain.append(mean_time(step, count))
        recording.start(log)
        recorded.append(mean_time(step, count))
        recording.stop(log)
    return plain, recorded


def with_torchlens(model, inputs):
    """Forward and backward, with every value and gradient kept."""
    if importlib.util.find_spec("torchlens") is None:
        return None
    import torchlens

    def step():
        options = torchlens.options.CaptureOptions(save_grads=True)
        trace = torchlens.trace(model, inputs, capture=options)
        trace.log_backward(trace[trace.output_layers[0]].out.sum())
        trace.cleanup()

    return statistics.median(mean_time(step, 1) for _ in range(3))


def opening(step):
    seconds = []
    for _ in range(3):
        with adept.pytorch.record():
            step()
        start = time.perf_counter()
        adept.viz.backward(step.loss).close()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main():
    torch.set_num_threads(1)
    rows = []
    for name in sys.argv[1:] or ["small_mlp", "mlp", "transformer", "distilgpt2"]:
        step, model = (globals().get(name) or getattr(workloads, name))(torch)
        plain, recorded = measure(step)
        opens = f"{opening(step):.2f}" if hasattr(step, "loss") else ""
        rival = with_torchlens(model, step.inputs)
        beside = rival / statistics.median(plain) if rival else ""
        rows.append([name, milliseconds(plain), ratio(recorded, plain), beside, opens])
    header = ["step", "plain, ms", "recorded, times that", "torchlens, times that", "opens in, s"]
    print_table("Recording PyTorch", header, rows)


if __name__ == "__main__":
    main()
