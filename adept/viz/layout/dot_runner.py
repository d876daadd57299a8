"""Running Graphviz. Also a script, so that a long layout can run in a process of its own."""

from __future__ import annotations

import shutil
import signal
import subprocess
import sys


def run_dot(source: str) -> str:
    """The laid-out graph, in Graphviz's plain format."""
    try:
        import pygraphviz
    except (ImportError, OSError) as error:
        return _run_installed_dot(source, error)
    graph = pygraphviz.AGraph(string=source)
    try:
        return bytes(graph.draw(format="plain", prog="dot")).decode()
    finally:
        graph.close()


def _run_installed_dot(source: str, why: BaseException) -> str:
    dot = shutil.which("dot")
    if dot is None:
        raise RuntimeError(
            f"adept lays graphs out with Graphviz, but pygraphviz did not load ({why}) and there "
            "is no `dot` program. Run `pip install -U pygraphviz`; on a minimal Linux also install "
            "glib and X11 (libglib2.0-0, libx11-6, libxrender1, libxext6). Or install Graphviz."
        )
    command = [dot, "-Tplain"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


if __name__ == "__main__":
    # Jupyter interrupts all of a kernel's processes. Ending this one is the only way to stop a
    # layout that a click started, since that runs on a thread, which no interrupt reaches.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.stdout.write(run_dot(sys.stdin.read()))
