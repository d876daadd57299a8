"""Timing several things fairly on a machine that may be busy with others."""

import statistics
import time

SAMPLE_SECONDS = 0.1


def timer(action, clock=time.process_time):
    """A function that gives the seconds taken by so many calls of `action`."""

    def seconds(calls):
        start = clock()
        for _ in range(calls):
            action()
        return clock() - start

    return seconds


def in_turn(timers, rounds):
    """Per timer, the seconds that one call took in each round. A round samples each timer."""
    repeats = []
    for seconds in timers:
        seconds(2)  # the first calls import code and fill caches
        repeats.append(max(1, round(SAMPLE_SECONDS / (seconds(1) or SAMPLE_SECONDS))))
    samples = [[] for _ in timers]
    for turn in range(rounds):
        for at in range(len(timers))[:: -1 if turn % 2 else 1]:  # so that none is always first
            samples[at].append(timers[at](repeats[at]) / repeats[at])
    return samples


def ratio(samples, others):
    """Of the means, so that rare costs count, such as the collector's full scans."""
    return statistics.mean(samples) / statistics.mean(others)


def milliseconds(samples):
    return f"{statistics.mean(samples) * 1e3:.3g}"


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        cells = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row]
        print(f"| {' | '.join(cells)} |", flush=True)
