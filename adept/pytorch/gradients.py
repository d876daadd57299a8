"""Holding the gradients that pass between autograd's nodes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from adept.backend.devices import CPU
from adept.capturing.logs.log import Log, producer
from adept.graph.node import Call
from adept.graph.values import Held
from adept.ops.layers.embedding import LEAST_ROWS_PER_ID
from adept.ops.structure.indexing import FrozenPatch, Unindex
from adept.ops.structure.regions import along
from adept.pytorch.arrays import NUMPY_DTYPES, has_memory, host_view
from adept.pytorch.memory import Alias, bytes_of, hold


def held_gradient(gradient: Any) -> Held:
    held = hold(gradient)
    if type(held) is Alias:
        held.is_wanted = True
    return held


def held_by_rows(share: Any, embedding: Call, logs: Iterable[Log]) -> Held | None:
    """What it sends its weight is 0 in the rows that it did not read. None unless most are."""
    logged = producer(logs, embedding.outputs[0])
    ids = None if logged is None else logged.held[1]
    if type(ids) is not np.ndarray or LEAST_ROWS_PER_ID * ids.size > len(share):
        return None
    if not (share.is_cpu and has_memory(share) and share.dtype in NUMPY_DTYPES):
        return None
    # Backward reads the ids as they are now, and does not notice a write through NumPy or `.data`.
    given: Any = embedding.inputs[1]
    tensor = given.identity and given.identity.tensor()
    if tensor is None or bytes_of(tensor) != ids.tobytes():
        return None
    whole, rows = host_view(share.detach()), np.unique(ids).astype(np.int64)
    return FrozenPatch(Unindex(whole.shape, (along(0),)), [whole[rows], rows], CPU)
