"""Running cells in the `shell` fixture."""

import uuid


def run(shell, source):
    shell.run_cell(source, store_history=True).raise_error()
    return shell.user_ns


def magic(shell, line):
    return run(shell, f"result = {line}")["result"]


def run_as_cell(shell, source, cell, host="jupyter"):
    """With the request that a kernel would have. Returns the cell's result."""
    metadata = {"colab": {"cell_id": cell}} if host == "colab" else {"cellId": cell}
    shell.parent_header = {"header": {"msg_id": uuid.uuid4().hex}, "metadata": metadata}
    try:
        return shell.run_cell(source, store_history=True).result
    finally:
        del shell.parent_header
