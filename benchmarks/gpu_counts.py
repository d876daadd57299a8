"""What one AdamW step asks of a GPU, counted through the real CuPy with no GPU under it.

python -m benchmarks.gpu_counts [gpt lstm ...] [--size thin] [--kernels] [--compile] [--json]
"""

import argparse
import collections
import contextlib
import gc
import json

import adept
from tests.support import cupy_dry_run
from tests.support.gpu_workloads import GPU_WORKLOADS, training_step

GIB = 2**30
WORKLOADS = {each.__name__: each for each in GPU_WORKLOADS}


@contextlib.contextmanager
def watching_the_pool():
    """The bytes that CuPy has "allocated" in the block, and the "peak" of those in use."""
    import cupy

    pool, used = cupy.get_default_memory_pool(), collections.Counter()

    def allocate(nbytes):
        memory = pool.malloc(nbytes)
        used["allocated"] += nbytes
        used["peak"] = max(used["peak"], pool.used_bytes())
        return memory

    with cupy.cuda.using_allocator(allocate):
        yield used


def count(workload, size):
    """For the third step, when the optimizer has its state and every cache is filled."""
    gc.collect()
    adept.cuda.empty_cache()
    step, _ = training_step(adept, workload, "cuda", size)
    step()
    step()
    cupy_dry_run.kernels.clear()
    cupy_dry_run.calls.clear()
    before = adept.cuda.traffic()
    with watching_the_pool() as used:
        step()
    return {
        "launches": len(cupy_dry_run.launches()),
        "copies_and_fills": cupy_dry_run.calls["on_device"],
        "allocated": used["allocated"],
        "peak": used["peak"],
        "uploaded": (adept.cuda.traffic() - before).uploaded_bytes,
        "syncs": cupy_dry_run.calls["device_to_host"],
        "kernels": dict(collections.Counter(cupy_dry_run.launches()).most_common()),
    }


def workload_names(parser, names):
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"no workload is called {unknown.pop()}: choose from {', '.join(WORKLOADS)}")
    return names or list(WORKLOADS)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="workload")
    parser.add_argument("--size", choices=["full", "thin", "small"], default="full")
    parser.add_argument("--kernels", action="store_true", help="list the launches by kernel")
    parser.add_argument("--compile", action="store_true", help="compile each kernel")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    names = workload_names(parser, options.names)
    cupy_dry_run.install(compile_kernels=options.compile, move_bytes=False)
    adept.cuda.simulate(0)
    counts = {name: count(WORKLOADS[name], options.size) for name in names}
    if options.json:
        print(json.dumps(counts))
        return
    print("| workload | launches | memcpy, memset | allocated | peak | uploaded | syncs |")
    print("| --- " * 7 + "|")
    for name, each in counts.items():
        print(
            f"| {name} | {each['launches']:,} | {each['copies_and_fills']:,} "
            f"| {each['allocated'] / GIB:.1f} GiB | {each['peak'] / GIB:.1f} GiB "
            f"| {each['uploaded']:,} bytes | {each['syncs']} |"
        )
    for name, each in counts.items() if options.kernels else ():
        print(f"\n{name}", *[f"{n:6} {kernel}" for kernel, n in each["kernels"].items()], sep="\n")


if __name__ == "__main__":
    main()
