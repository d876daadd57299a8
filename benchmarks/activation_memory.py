"""Bytes of GPU memory that a 50-layer network needs: plain, checkpointed and offloaded.

Run `python benchmarks/activation_memory.py`. Without a GPU it counts on the simulated one.
"""

import argparse
import contextlib
from typing import NamedTuple

import adept
from adept.autograd.graph import offload_activations, save_on_cpu
from adept.utils.checkpoint import checkpoint_sequential

LAYERS, SEGMENTS = 50, 7


class Usage(NamedTuple):
    after_forward: int  # bytes, weights and input included
    peak: int
    gradients: list


def measure(way, batch, width, device="cuda"):
    adept.manual_seed(0)
    start = adept.cuda.memory_allocated(device)
    weights = [(adept.randn(width, width) / width**0.5).to(device) for _ in range(LAYERS)]
    weights = [w.requires_grad_() for w in weights]
    layers = [lambda x, w=w: (x @ w).tanh() for w in weights]
    x = adept.randn(batch, width, device=device)
    blocks = {
        "save_on_cpu": save_on_cpu(),
        "offload_activations": offload_activations(budget_bytes=4 * batch * width * 4),
    }
    adept.cuda.reset_peak_memory_stats(device)
    with blocks.get(way, contextlib.nullcontext()):
        segments = SEGMENTS if way == "checkpoint" else 1
        loss = checkpoint_sequential(layers, segments, x).square().mean()
    after_forward = adept.cuda.memory_allocated(device) - start
    loss.backward()
    peak = adept.cuda.max_memory_allocated(device) - start
    return Usage(after_forward, peak, [w.grad.tolist() for w in weights])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=2048)
    parser.add_argument("--width", type=int, default=128)
    options = parser.parse_args()
    if not adept.cuda.is_available():
        adept.cuda.simulate(1)
    print(f"{adept.cuda.get_device_name()}, batch {options.batch}, width {options.width}\n")
    print("| way | after forward | peak | same gradients |\n| --- | --- | --- | --- |")
    ways = ("plain", "checkpoint", "save_on_cpu", "offload_activations")
    found = {way: measure(way, options.batch, options.width) for way in ways}
    plain = found["plain"]
    for way, usage in found.items():
        sizes = [f"{own / 2**20:.1f} MiB ({own / of:.0%})" for own, of in zip(usage[:2], plain)]
        same = "yes" if usage.gradients == plain.gradients else "no"
        print(f"| {way} | {sizes[0]} | {sizes[1]} | {same} |")


if __name__ == "__main__":
    main()
