"""Runs every benchmark, each in a process of its own: `python -m benchmarks`."""

import subprocess
import sys

for name in (
    "engine",
    "gpu",
    "viewer",
    "saved_passes",
    "comparison",
    "watch",
    "summaries",
    "pytorch",
    "tracing",
    "shared_memory",
    "activation_memory",
):
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
