"""The cost per op of recording, tracing, replay and export, for traces of growing length.

python benchmarks/tracing.py
"""

import time

import adept
from adept.tracing import trace

PARTS = [
    "Untraced",
    "`record()`",
    "First `graph()`",
    "Tracing",
    "Replay",
    "Backward stage",
    "Export",
]


def chain(length):
    weight = adept.full((16,), 0.3, requires_grad=True)

    def run(x):
        y = x
        for _ in range(length // 3):
            y = (y * weight + x).tanh()
        return y.sum()

    return run


def timed(function, *args):
    start = time.process_time()
    result = function(*args)
    return time.process_time() - start, result


def recorded(function, x):
    with adept.record() as block:
        function(x)
    return block


def measure(length):
    """Seconds per op that each part deals with."""
    function, x = chain(length), adept.ones(16)
    plain, _ = timed(function, x)
    recording, block = timed(recorded, function, x)
    nodes, _ = timed(block.graph)
    del block, _
    tracing, (traced, y) = timed(trace, function, x, 1)
    backward, _ = timed(y.backward)
    replay, _ = timed(traced.replay, x)
    export, _ = timed(traced.export)
    ops = len(traced.graph().nodes)
    return [
        plain / length,
        recording / length,
        nodes / length,
        tracing / length,
        replay / length,
        backward / (ops - length),
        export / ops,
    ]


def main():
    measure(30)  # imports
    print(f"| Forward ops | {' | '.join(PARTS)} |")
    print("|---" * (len(PARTS) + 1) + "|")
    for length in (300, 3_000, 30_000):
        figures = " | ".join(f"{seconds * 1e6:.0f}" for seconds in measure(length))
        print(f"| {length:,} | {figures} |")


if __name__ == "__main__":
    main()
