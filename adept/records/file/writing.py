"""Writing a pass to a file."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from adept.backend.array_files import DTYPE_CODES, HeaderTooLargeError, write_arrays
from adept.backend.base import Shape
from adept.backend.devices import CPU
from adept.backend.files import File
from adept.records.collector import collector_paused
from adept.records.data import NOT_KEPT, Allocation, Data, DeviceName
from adept.records.file import TABLES_NOTE, VERSION, VERSION_NOTE
from adept.records.file.budget import Numbers
from adept.records.file.cells import Json, plain_cell
from adept.records.file.edits import Editor
from adept.records.file.packing import Packer
from adept.records.findings import Report
from adept.records.folders import code_without_folders, without_folders
from adept.records.loops import Loop
from adept.records.ops import OpInfo
from adept.records.scopes import Place, Scope
from adept.records.sources import UNKNOWN, Site, Source, Statement
from adept.records.summary import Summary
from adept.records.tables import Call, Prior, StepRecord, TensorInfo, Value

if TYPE_CHECKING:
    from adept.records.passes import Pass

Item = TypeVar("Item", bound=Hashable)


@collector_paused()
def write_pass(record: Pass, f: File, max_mib: float | None) -> None:
    tables = _Tables(record, max_mib)
    try:
        text = json.dumps(
            tables.contents(), separators=(",", ":"), allow_nan=False, check_circular=False
        )
        write_arrays(f, tables.packer.entries(), {VERSION_NOTE: str(VERSION), TABLES_NOTE: text})
    except HeaderTooLargeError:
        raise ValueError(
            f"The graph of this pass, with its {len(record.calls):,} ops, is more than the 100 MB "
            "that a file can describe. Capture a shorter pass, as of fewer time steps."
        ) from None
    finally:
        vars(tables).clear()  # its cycles would keep the pass's arrays until the next collection


class _Table(Generic[Item]):
    """Called with an item, it gives the number of its row, which it adds if need be."""

    def __init__(self, describe: Callable[[Item], Json]) -> None:
        self.rows: list[Json] = []
        self.numbers: dict[Item, int] = {}
        self._describe = describe

    def __call__(self, item: Item | None) -> int | None:
        if item is None:
            return None
        number = self.numbers.get(item)
        if number is None:
            row = self._describe(item)  # which may add other rows first
            number = self.numbers[item] = len(self.rows)
            self.rows.append(row)
        return number

    def parent(self, item: Any) -> int | None:
        """Of a scope, place, statement or loop. They may nest too deeply for recursion."""
        unseen, around = [], item.parent
        while around is not None and around not in self.numbers:
            unseen.append(around)
            around = around.parent
        for each in reversed(unseen):
            self(each)
        return self(item.parent)


class _Tables:
    def __init__(self, record: Pass, max_mib: float | None) -> None:
        self._record, self._max_mib, self.packer = record, max_mib, Packer()
        max_bytes = np.inf if max_mib is None else max_mib * 2**20
        self._editor = Editor(self.packer)
        self._numbers = Numbers(record, self.packer, self._editor, max_bytes)
        self._allocations: dict[tuple[DeviceName, int], int] = {}  # addresses say nothing later
        self._saved_from = {
            data: (*step.call.inputs, *step.call.outputs)[at].device
            for step in record.steps
            for at, data in step.saved.items()
        }
        self.texts: _Table[str] = _Table(str)
        self.shapes: _Table[Shape] = _Table(lambda shape: list(map(int, shape)))
        self.devices: _Table[DeviceName] = _Table(lambda d: [d.type, d.number, d.simulated])
        self._sites_of_ops = {call.site for call in record.calls}
        self.statements = _Table(self._statement)
        self.sites, self.places = _Table(self._site), _Table(self._place)
        self.scopes, self.tensors = _Table(self._scope), _Table(self._tensor)
        self.loops = _Table(self._loop)
        self.ops, self.data = _Table(self._op), _Table(self._data)
        self.values, self.calls = _Table(self._value), _Table(self._call)

    def contents(self) -> Json:
        record, failure = self._record, self._record.failure
        for call in record.calls:
            self.calls(call)
        roots = list(map(self.values, record.roots))
        rows = {
            "pass": {
                "roots": roots,
                "seeds": list(map(self._reference, record.seeds)),
                "site": self.sites(record.site),
                "to_all_leaves": record.to_all_leaves,
                "advice": self._advice(),
                "failure": failure and [self.calls(failure.call), without_folders(failure.message)],
            },
            "steps": list(map(self._step, record.steps)),
            "changes": self._changes(),
            "priors": [self._prior(v, v.prior) for v in record.flow.arrivals if v.prior],
            "findings": list(map(self._finding, record.findings or ())),
            "parameters": [
                [names, self.tensors(tensor), self.shapes(shape), *map(plain_cell, rest)]
                for names, tensor, shape, *rest in record.parameters
            ],
            "arrays": self.packer.rows,
            "edits": self._editor.rows,
        }
        return rows | {
            "texts": self.texts.rows,
            "shapes": self.shapes.rows,
            "devices": self.devices.rows,
            "statements": self.statements.rows,
            "sites": self.sites.rows,
            "places": self.places.rows,
            "scopes": self.scopes.rows,
            "loops": self.loops.rows,
            "tensors": self.tensors.rows,
            "ops": self.ops.rows,
            "data": self.data.rows,
            "values": self.values.rows,
            "calls": self.calls.rows,
        }

    def _advice(self) -> str:
        """The recording's own advice is of no use to whoever has the file."""
        limit = f" with max_mib={self._max_mib:g}" if self._numbers.was_cut else ""
        if self._numbers.had_gaps:
            return f"The pass already lacked some numbers when it was saved{limit}."
        return limit and f"The file was saved{limit}."

    def _statement(self, statement: Statement) -> Json:
        return [self.statements.parent(statement), statement.lines, statement.is_loop]

    def _site(self, site: Site) -> Json:
        statement = self.statements(site.statement if site in self._sites_of_ops else None)
        return [_source(site.source), site.qualified_name, site.body, statement, site.extent]

    def _place(self, place: Place) -> Json:
        return [self.places.parent(place), place.kind, place.name, place.owner]

    def _scope(self, scope: Scope) -> Json:
        label = scope.label
        return [self.scopes.parent(scope), label if isinstance(label, str) else self.places(label)]

    def _loop(self, loop: Loop) -> Json:
        within = loop.within and [self.loops.parent(loop), loop.within[1]]
        return [within, loop.header, loop.line, loop.turns, loop.is_guess]

    def _tensor(self, tensor: TensorInfo) -> Json:
        return [
            self.sites(tensor.site),
            self.places(tensor.place),
            tensor.is_parameter,
            tensor.born + 1,
        ]

    def _op(self, op: OpInfo) -> Json:
        evaluator = self._record.evaluator
        return [
            op.name,
            op.inputs,
            op.outputs,
            op.caches,
            sorted(op.roles),
            op.differentiable,
            op.elementwise,
            [
                [name, without_folders(x) if isinstance(x, str) else plain_cell(x)]
                for name, x in op.arguments.items()
            ],
            op.formulas,
            code_without_folders(op.code),
            evaluator and evaluator.recipe(op),
            [[name, without_folders(x)] for name, x in op.defaults.items()],
        ]

    def _reference(self, data: Data) -> int | None:
        return None if data is NOT_KEPT else self.data(data)

    def _data(self, data: Data) -> Json:
        whole, summary = self._numbers.whole.get(data), self._numbers.summaries.get(data)
        known = whole or summary
        device = self._saved_from.get(data)
        return [
            known and self.shapes(known.shape),
            whole and whole.array,
            whole and whole.edit,
            whole and whole.axes,
            summary and self._summary(summary),
            self.texts(data.how),
            list(map(self._allocation, data.allocations(device))) if device else (),
        ]

    def _allocation(self, part: Allocation) -> Json:
        number = self._allocations.setdefault(part[:2], len(self._allocations))
        return [self.devices(part.device), number, part.size, part.used]

    def _references(self, datas: Mapping[int, Data] | None) -> Json:
        return [[at, self._reference(data)] for at, data in datas.items()] if datas else ()

    def _summary(self, summary: Summary) -> Json:
        with np.errstate(over="ignore"):
            narrow = summary.grid.astype(np.float32)
        grid = narrow if np.array_equal(narrow, summary.grid, equal_nan=True) else summary.grid
        figures = summary.mean, summary.std, summary.norm, summary.low, summary.high
        return [
            self.packer.add(grid, CPU) if summary.has_thumbnail else None,
            summary.whole_numbers,
            *map(plain_cell, figures),
            summary.zeros,
            summary.infs,
            summary.nans,
        ]

    def _value(self, value: Value) -> Json:
        record, texts, earlier = self._record, self.texts, value.earlier
        name, statement = record.names.name(value), record.names.statement(value)
        return [
            texts(name),
            texts(statement),
            self.shapes(value.shape),
            texts(DTYPE_CODES[value.dtype]),
            self.devices(value.device),
            value.requires_grad,
            self._reference(value.data),
            self._references(self._numbers.sums.get(value)),
            self.tensors(value.tensor),
            earlier and [earlier.op, earlier.differentiable, earlier.is_in_scope],
            texts(record.gradient_names.get(value)),
        ]

    def _call(self, call: Call) -> Json:
        return [
            self.ops(call.op),
            [self.values(x) if type(x) is Value else [plain_cell(x)] for x in call.inputs],
            list(map(self.values, call.outputs)),
            self.sites(call.site),
            self.scopes(call.scope),
            call.grad_enabled,
            self._references(call.seen),
            self.texts(self._record.pass_titles.get(call)),
            call.turn and [self.loops(call.turn[0]), call.turn[1]],
            call.invocation,
        ]

    def _step(self, step: StepRecord) -> Json:
        refer = self._reference
        return [
            self.calls(step.call),
            [[at, refer(data)] for at, data in enumerate(step.upstream) if data is not None],
            [[sent.position, refer(sent.gradient), self.shapes(sent.shape)] for sent in step.sent],
            self._references(step.saved),
            step.kept,
        ]

    def _changes(self) -> Json:
        refer = self._reference
        return [
            [self.values(value), each.by, refer(each.before), refer(each.after), each.steps_done]
            for value, changes in self._record.flow.changes.items()
            for each in changes
        ]

    def _prior(self, value: Value, prior: Prior) -> Json:
        before, after = self._reference(prior.before), self._reference(prior.after or NOT_KEPT)
        return [self.values(value), before, prior.after is not None, after]

    def _finding(self, report: Report) -> Json:
        (finding, evidence), shown = report, self.values.numbers
        return [
            finding.kind,
            finding.message,
            finding.cause,
            finding.op,
            finding.source and _source(finding.source),
            finding.names,
            finding.index and list(map(int, finding.index)),
            finding.iteration,
            evidence.title,
            evidence.detail,
            None if evidence.step is None else int(evidence.step),
            [shown[value] for value in evidence.values if value in shown],
            bool(evidence.is_error),
        ]


def _source(source: Source) -> Json:
    """A file gets passed on, so it names no more folders than the viewer shows."""
    (start, stop), text = source.span, source.text
    before, marked, after = map(code_without_folders, (text[:start], text[start:stop], text[stop:]))
    label = source.label or ("" if source.file == UNKNOWN.file else os.path.basename(source.file))
    span = len(before), len(before) + len(marked)
    caller = source.caller and _source(source.caller)
    return [label, source.line, before + marked + after, *span, source.function, caller]
