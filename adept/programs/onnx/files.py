"""Writing a draft out, with its weights in a second file if one protobuf cannot hold them."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import onnx
from onnx import helper, numpy_helper

from adept.backend.base import HostArray
from adept.backend.files import File, write, writing
from adept.programs.onnx.builder import Draft, Operator, type_of
from adept.programs.onnx.wires import Wire
from adept.programs.staging import warn

MOST_BYTES = 2**31 - 1  # of a protobuf message
_LEAST_EXTERNAL = 1024  # bytes. Runtimes want shapes and axes in the model itself.
_PAGE = 2**16  # at a multiple of this, a tensor can be mapped on any system
_FRAMING = 64  # more bytes than protobuf adds around a tensor, beside its name


def model_content(draft: Draft) -> bytes:
    return _Model(draft).in_one_piece()


def write_model(draft: Draft, file: File) -> None:
    model = _Model(draft)
    if model.fits or not isinstance(file, str | os.PathLike):
        write(file, model.in_one_piece())
    else:
        model.write_with_data(Path(file))


class _Model:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        nodes = _with_outputs(draft)
        rounded = sorted({node.kind for node in nodes if node.name in draft.ox.rounded})
        if rounded:
            warn(
                f"ONNX Runtime has no float64 {', '.join(rounded)}, so the export does that part "
                "in float32."
            )
        read = {x.name for node in nodes for x in node.inputs if x}
        self.weights = {name: get() for name, get in draft.weights.items() if name in read}
        self.nodes = nodes
        self.constants = {
            node.name: node.value
            for node in nodes
            if node.value is not None and node.value.nbytes >= _LEAST_EXTERNAL
        }
        self.bare = self._proto([node for node in nodes if node.name not in self.constants])
        arrays = {**self.weights, **self.constants}
        self.size = self.bare.ByteSize() + sum(
            array.nbytes + 2 * (len(name.encode()) + _FRAMING) for name, array in arrays.items()
        )
        self.fits = self.size <= MOST_BYTES

    def _proto(self, nodes: Sequence[Operator]) -> onnx.ModelProto:
        draft = self.draft

        def declared(wires: Mapping[str, Wire]) -> list[onnx.ValueInfoProto]:
            types = {name: type_of(wire, draft.labels.get(name)) for name, wire in wires.items()}
            return [helper.make_value_info(*each) for each in types.items()]

        ends = declared({wire.name: wire for wire in draft.inputs}), declared(draft.outputs)
        graph = helper.make_graph([node.proto() for node in nodes], "adept", *ends)
        opsets = [helper.make_opsetid("", draft.ox.opset)]
        model = helper.make_model(graph, opset_imports=opsets, producer_name="adept")
        model.ir_version = helper.find_min_ir_version_for(opsets)
        return model

    def in_one_piece(self) -> bytes:
        if not self.fits:
            raise ValueError(
                f"One ONNX file holds 2 GiB, but this model has {self.size / 2**30:.1f}. "
                "Give adept.onnx.export a path, and it writes the weights to a second file."
            )
        model = self._proto(self.nodes) if self.constants else self.bare
        for name, array in self.weights.items():
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        content: bytes = model.SerializeToString()
        return content

    def write_with_data(self, path: Path) -> None:
        """Both files are complete before either takes its place."""
        data = path.with_name(f"{path.name}.data")
        for each in (path, data):
            if each.exists() and not each.is_file():
                raise ValueError(f"{str(each)!r} is no ordinary file. Choose another path.")
        if not path.parent.is_dir():
            raise FileNotFoundError(f"There is no folder {str(path.parent)!r}. Create it first.")
        with tempfile.TemporaryDirectory(prefix=".onnx-", dir=path.parent) as folder:
            new_model, new_data, old_data = (Path(folder, x) for x in ("model", "data", "old"))
            with writing(new_data) as file:
                for name, array in {**self.weights, **self.constants}.items():
                    self.bare.graph.initializer.append(_stored(name, array, file, data.name))
            write(new_model, self.bare.SerializeToString())
            for old, new in ((path, new_model), (data, new_data)):
                if old.exists():
                    shutil.copymode(old, new)
            try:
                if data.exists():
                    data.rename(old_data)
                new_data.rename(data)
                new_model.replace(path)
            finally:
                if new_model.exists():  # the old model must not be left with the new weights
                    if old_data.exists():
                        old_data.replace(data)
                    elif not new_data.exists():
                        data.unlink()


def _stored(name: str, array: HostArray, file: IO[bytes], location: str) -> onnx.TensorProto:
    if array.nbytes < _LEAST_EXTERNAL:
        return numpy_helper.from_array(array, name)
    if array.nbytes >= _PAGE:
        file.write(bytes(-file.tell() % _PAGE))
    tensor = onnx.TensorProto(name=name, dims=array.shape, data_location=onnx.TensorProto.EXTERNAL)
    tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    for key, value in {"location": location, "offset": file.tell(), "length": array.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))
    file.write(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
    return tensor


def _with_outputs(draft: Draft) -> list[Operator]:
    """The model's nodes. Its outputs wait for its requirements, so no runtime drops those."""
    ox = draft.ox
    ox.scope, zeros = "", []
    for holds, otherwise in draft.requirements:
        # ONNX has no assertion, but an index out of range is an error, which names the node.
        zeros.append(ox.constant([0]).take((~holds).reshape([1])))
        ox.makers[zeros[-1]].name = ox.unique(otherwise)
    zero = sum(zeros[1:], zeros[0]) if zeros else None
    ends = []
    for name, wire in draft.outputs.items():
        source = wire
        if zero is not None and 0 not in wire.shape:
            source = wire.op("Reshape", wire.op("Shape") + zero, allowzero=1)
        ends.append(Wire(ox, name, wire.shape, wire.dtype))
        ox.add(Operator("Identity", name, [source], ends[-1:]))
    return ox.behind(ends)
