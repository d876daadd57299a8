"""What one AdamW step asks of a GPU, counted through the real CuPy with no GPU under it.

python -m benchmarks.gpu_counts [gpt lstm ...] [--size thin] [--kernels] [--compile] [--json]
"""

import argparse
import collections
import gc
import json

import adept
from tests.support import cupy_dry_run
from tests.support.gpu_workloads import GPU_WORKLOADS, training_step

GIB = 2**30


def count(workload, size):
    """For the third step, when the optimizer has its state and every cache is filled."""
    import cupy

    pool, used = cupy.get_default_memory_pool(), collections.Counter()

    def allocate(nbytes):
        memory = pool.malloc(nbytes)
        used["allocated"] += nbytes
        used["peak"] = max(used["peak"], pool.used_bytes())
        return memory

    gc.collect()
    pool.free_all_blocks()
    step, _ = training_step(adept, workload, "cuda", size)
    step()
    step()
    cupy_dry_run.kernels.clear()
    cupy_dry_run.calls.clear()
    before = adept.cuda.traffic()
    with cupy.cuda.using_allocator(allocate):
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


def main(arguments=None):
    workloads = {each.__name__: each for each in GPU_WORKLOADS}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="workload", default=list(workloads))
    parser.add_argument("--size", choices=["full", "thin", "small"], default="full")
    parser.add_argument("--kernels", action="store_true", help="list the launches by kernel")
    parser.add_argument("--compile", action="store_true", help="compile each kernel")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(workloads):
        parser.error(f"no workload is called {unknown.pop()}: choose from {', '.join(workloads)}")
    cupy_dry_run.install(compile_kernels=options.compile, move_bytes=False)
    counts = {name: count(workloads[name], options.size) for name in options.names}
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
