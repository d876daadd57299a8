"""A quantity over any number of iterations, in a fixed amount of memory."""

from __future__ import annotations

import math
from dataclasses import dataclass

MOST_POINTS = 256


@dataclass(slots=True)
class Point:
    """The finite readings of some neighbouring iterations. `low` and `high` keep spikes visible."""

    iteration: float
    mean: float
    low: float
    high: float
    readings: int

    def absorb(self, iteration: float, mean: float, low: float, high: float, readings: int) -> None:
        self.readings += readings
        share = readings / self.readings
        self.iteration += (iteration - self.iteration) * share
        self.mean = self.mean * (1 - share) + mean * share
        self.low = low if low < self.low else self.low
        self.high = high if high > self.high else self.high


class Series:
    """Readings in buckets of `width` iterations. When there are too many, neighbours merge."""

    def __init__(self) -> None:
        self.width = 1
        self.points: dict[int, Point] = {}  # by bucket, in order
        self.faults: dict[int, int] = {}  # by bucket, the first iteration that turned inf or NaN
        self.latest: float | None = None
        self.end: tuple[int, float] | None = None  # the last finite reading, unmerged

    def add(self, iteration: int, value: float) -> None:
        point = self.points.get(iteration // self.width)
        if point is not None and math.isfinite(value):  # as most do, it joins the latest
            point.absorb(iteration, value, value, value, 1)
            self.end, self.latest = (iteration, value), value
            return
        if self.latest is not None and not (math.isfinite(value) or math.isfinite(self.latest)):
            self.latest = value  # a long tail of NaN must not blur what led up to it
            return
        while iteration >= self.width * MOST_POINTS:
            self._coarsen()
        if math.isfinite(value):
            _merge(self.points, iteration // self.width, Point(iteration, value, value, value, 1))
            self.end = iteration, value
        else:
            self.faults.setdefault(iteration // self.width, iteration)
        self.latest = value

    def pairs(self) -> list[tuple[float, float]]:
        """(iteration, value) in order. A NaN marks where readings stopped being finite."""
        finite = [(point.iteration, point.mean) for point in self.points.values()]
        return sorted([*finite, *((iteration, math.nan) for iteration in self.faults.values())])

    def _coarsen(self) -> None:
        points: dict[int, Point] = {}
        faults: dict[int, int] = {}
        for bucket, point in self.points.items():
            _merge(points, bucket // 2, point)
        for bucket, iteration in self.faults.items():
            faults.setdefault(bucket // 2, iteration)
        self.width, self.points, self.faults = self.width * 2, points, faults


def _merge(points: dict[int, Point], bucket: int, point: Point) -> None:
    if points.setdefault(bucket, point) is not point:
        points[bucket].absorb(point.iteration, point.mean, point.low, point.high, point.readings)
