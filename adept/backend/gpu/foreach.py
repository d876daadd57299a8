"""The same elementwise code on many arrays, such as a model's parameters, in a few launches.

A launch takes a table of jobs as its argument, so nothing is uploaded. Each block of threads looks
up its job there, and does a chunk of it. Half precision is read as float32, and rounded once.
"""

from __future__ import annotations

import functools
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from adept.backend.base import Array, Call
from adept.backend.gpu.cuda import CudaKernel, is_contiguous
from adept.backend.gpu.fusion import as_kernel
from adept.backend.gpu.kernels import C_TYPES, Kernel

if TYPE_CHECKING:
    from adept.backend.gpu.base import GpuBackend

TABLE_BYTES = 4096 - 16  # CUDA's limit on a kernel's arguments, less the other two
THREADS, CHUNK = 256, 4096


class _Job(NamedTuple):
    position: int  # among the calls
    first: Array  # its results are like this
    inputs: list[Any]  # the kernel's: arrays and numbers


class _Form(NamedTuple):
    """What the jobs of one launch have in common."""

    kernel: Kernel
    dtype: np.dtype[Any]
    operands: tuple[tuple[np.dtype[Any], bool] | None, ...]  # with whether 0-d; None for a number


def run_each(gpu: GpuBackend, calls: Sequence[Call]) -> list[Sequence[Array]]:
    """See `Backend.run_each`. Call it inside `run`."""
    results: list[Sequence[Array]] = [()] * len(calls)
    for form, jobs in _sorted(gpu, calls).items():
        together, alone = _split(gpu, jobs)
        for job in alone:
            outputs = gpu.launch(form.kernel, _widened(job.inputs))
            results[job.position] = [each.astype(form.dtype, copy=False) for each in outputs]
        for job in together:
            shape = job.first.shape
            results[job.position] = [gpu.xp.empty(shape, form.dtype) for _ in form.kernel.outputs]
        for table, count, blocks in _tables(gpu, form, together, results):
            _program(form, False).launch(gpu, blocks, THREADS, table, count, None)
    return results


def sum_each(gpu: GpuBackend, calls: Sequence[Call]) -> list[Array]:
    """See `Backend.sum_each`. Call it inside `run`."""
    sums = []
    for form, jobs in _sorted(gpu, calls).items():
        together, alone = _split(gpu, jobs)
        sums += [gpu.launch_sum(form.kernel, _widened(job.inputs), None, False) for job in alone]
        for table, count, blocks in _tables(gpu, form, together, None):
            parts = gpu.xp.empty(blocks * THREADS, _wide(form.dtype))
            _program(form, True).launch(gpu, blocks, THREADS, table, count, parts)
            sums.append(parts.sum())
    return sums


def _wide(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32) if dtype.itemsize == 2 else dtype


def _widened(inputs: Sequence[Any]) -> list[Any]:
    return [x if type(x) is float else x.astype(_wide(x.dtype), copy=False) for x in inputs]


def _sorted(gpu: GpuBackend, calls: Sequence[Call]) -> dict[_Form, list[_Job]]:
    """A function is traced once. Those that differ only in their numbers then share launches."""
    by_form: dict[_Form, list[_Job]] = defaultdict(list)
    traced: dict[Any, tuple[list[Any], list[_Job]]] = {}
    for position, (function, arrays) in enumerate(calls):
        first = arrays[0]
        kinds = [(each.dtype, not each.ndim) for each in arrays]
        if (key := (function, *kinds)) not in traced:
            kernel, sources = as_kernel(gpu, function, _wide(first.dtype), len(arrays))
            operands = tuple([None if type(x) is float else kinds[x] for x in sources])
            traced[key] = sources, by_form[_Form(kernel, first.dtype, operands)]
        sources, jobs = traced[key]
        jobs.append(_Job(position, first, [x if type(x) is float else arrays[x] for x in sources]))
    return by_form


def _split(gpu: GpuBackend, jobs: list[_Job]) -> tuple[list[_Job], list[_Job]]:
    """The jobs that can go in a table, and the others, whose strides take a launch each."""
    together: list[_Job] = []
    alone: list[_Job] = []
    for job in jobs:
        shapes = job.first.shape, ()
        fits = gpu.runs_cuda and all(
            type(x) is float or (x.shape in shapes and is_contiguous(gpu, x)) for x in job.inputs
        )
        (together if fits else alone).append(job)
    return together, alone


def _capacity(form: _Form, sums: bool) -> int:
    fields = 2 + len(form.operands) + (0 if sums else len(form.kernel.outputs))
    return TABLE_BYTES // (8 * fields)


def _tables(
    gpu: GpuBackend, form: _Form, jobs: list[_Job], results: Sequence[Sequence[Array]] | None
) -> Iterator[tuple[Any, int, int]]:
    """For each launch its table, with the number of jobs in it and of the blocks that they need."""
    capacity, jobs = _capacity(form, results is None), [job for job in jobs if job.first.size]
    codes = "qq" + "".join(["d" if each is None else "Q" for each in form.operands])
    row = struct.Struct(codes + ("" if results is None else "Q" * len(form.kernel.outputs)))
    for start in range(0, len(jobs), capacity):
        table, blocks = np.zeros((capacity, row.size), np.uint8), 0
        for at, job in enumerate(jobs[start : start + capacity]):
            operands = job.inputs if results is None else [*job.inputs, *results[job.position]]
            fields = [x if type(x) is float else gpu.address(x) for x in operands]
            row.pack_into(table.data, at * row.size, blocks, job.first.size, *fields)
            blocks += -(-job.first.size // CHUNK)
        yield table, min(capacity, len(jobs) - start), blocks


def _c_type(dtype: np.dtype[Any]) -> str:
    return C_TYPES.get(dtype.name, dtype.name)


@functools.cache
def _program(form: _Form, sums: bool) -> CudaKernel:
    """If it `sums`, each thread leaves the sum of its own elements in `parts`."""
    real, outputs = _c_type(_wide(form.dtype)), [f"y{at}" for at in form.kernel.outputs]
    fields, inputs = ["int64 first_block, size;"], []
    for at, kind in enumerate(form.operands):
        fields.append(f"double x{at};" if kind is None else f"const {_c_type(kind[0])}* x{at};")
        inputs.append(f"job.x{at}" if kind is None else f"job.x{at}[{0 if kind[1] else 'i'}]")
    fields += [f"{_c_type(form.dtype)}* {y};" for y in outputs if not sums]
    stores = [f"total += {y};" if sums else f"job.{y}[i] = {y};" for y in outputs]
    preamble = f"""
        {form.kernel.source()}
        struct Job {{ {" ".join(fields)} }};
        struct Table {{ Job jobs[{_capacity(form, sums)}]; }};
    """
    body = f"""
        int at = 0;
        for (int step = 256; step; step /= 2)  // a binary search
          if (at + step < count && table.jobs[at + step].first_block <= blockIdx.x) at += step;
        const Job job = table.jobs[at];
        const int64 start = (blockIdx.x - job.first_block) * {CHUNK};
        const int64 stop = start + {CHUNK} < job.size ? start + {CHUNK} : job.size;
        {real} total = 0, {", ".join(outputs)};
        for (int64 i = start + threadIdx.x; i < stop; i += {THREADS}) {{
          fused({", ".join(inputs + outputs)});
          {" ".join(stores)}
        }}
        if (parts) parts[int64(blockIdx.x) * {THREADS} + threadIdx.x] = total;
    """
    return CudaKernel("foreach", f"Table table, int64 count, {real}* parts", body, preamble)
