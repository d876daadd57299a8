"""Run notebooks and store their outputs: `python -m notebooks.run [names]`."""

import argparse
import tempfile
from pathlib import Path

import nbclient
import nbformat

FOLDER = Path(__file__).parent
LIVE_WIDGET = "application/vnd.jupyter.widget-view+json"


def find(name=""):
    """The notebooks that have `name` in their file name."""
    return [path for path in sorted(FOLDER.glob("*.ipynb")) if name in path.name]


def execute(notebook, folder):
    """Run `notebook` in a new kernel. The files that it writes go to `folder`."""
    nbclient.NotebookClient(
        notebook,
        timeout=900,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(folder)}},
    ).execute()


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def stderr(notebook):
    return "".join(output.text for output in outputs(notebook) if output.get("name") == "stderr")


def clean(notebook):
    """Drop live widgets, which show an error without their kernel. A still picture follows each."""
    notebook.metadata = {
        "kernelspec": notebook.metadata.kernelspec,
        "language_info": {"name": "python"},
    }
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [out for out in cell.outputs if LIVE_WIDGET not in out.get("data", {})]


def main():
    parser = argparse.ArgumentParser(prog="python -m notebooks.run", description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of file names; by default, all notebooks")
    names = parser.parse_args().names or [""]
    for name in names:
        if not find(name):
            parser.error(f"no notebook matches {name!r}: {', '.join(p.stem for p in find())}")
    for path in sorted({path for name in names for path in find(name)}):
        notebook = nbformat.read(path, as_version=4)
        with tempfile.TemporaryDirectory() as folder:
            execute(notebook, folder)
        if complaints := stderr(notebook):
            raise SystemExit(f"{path.name} was not stored, since it wrote to stderr:\n{complaints}")
        clean(notebook)
        nbformat.write(notebook, path)
        print(f"{path.name}: {path.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
