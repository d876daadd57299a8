"""Timing several things fairly on a machine that may be busy with others."""

import statistics
import time

SAMPLE_SECONDS = 0.03


def in_turn(actions, rounds, clock=time.process_time):
    """Per action, the seconds that one call took in each round. A round samples each action."""
    repeats = []
    for action in actions:
        action()
        start = time.perf_counter()
        action()
        repeats.append(max(1, round(SAMPLE_SECONDS / (time.perf_counter() - start))))
    samples = [[] for _ in actions]
    for turn in range(rounds):
        for at in range(len(actions))[:: -1 if turn % 2 else 1]:  # so that none is always first
            start = clock()
            for _ in range(repeats[at]):
                actions[at]()
            samples[at].append((clock() - start) / repeats[at])
    return samples


def ratio(samples, others):
    """The median of the rounds' ratios. Whatever slows one round slows both sides of it."""
    return statistics.median(mine / other for mine, other in zip(samples, others))


def milliseconds(samples):
    return f"{statistics.median(samples) * 1e3:.3g}"


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        cells = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row]
        print(f"| {' | '.join(cells)} |", flush=True)
