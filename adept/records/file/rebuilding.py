"""From a file's tables to records. All that the viewer takes for granted is checked on the way."""

from __future__ import annotations

import math
import string
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from adept.backend.array_files import DTYPE_CODES
from adept.backend.base import HostArray, Shape
from adept.records.data import NOT_KEPT, Allocation, Data, DeviceName
from adept.records.edits import Edit, Edited, shaped
from adept.records.file import cells
from adept.records.file.cells import (
    Damage,
    Json,
    count,
    flag,
    listed,
    look_up,
    optional,
    require,
    row,
    text,
)
from adept.records.file.edits import read_edit
from adept.records.file.packing import Unpacker, read_axes
from adept.records.findings import Evidence, Finding, Report
from adept.records.loops import Loop, Turn
from adept.records.ops import OpInfo, Role
from adept.records.passes import Pass
from adept.records.scopes import Place, Scope
from adept.records.sources import UNKNOWN, Site, Source, Statement
from adept.records.summary import MOST_SPELT_OUT, NO_GRID, Summary, block_shape, matrix_shape
from adept.records.tables import (
    Arrival,
    Call,
    Change,
    Earlier,
    Failure,
    ModelParameter,
    Prior,
    StepRecord,
    TensorInfo,
    Value,
)

Record = TypeVar("Record")

_DTYPES = {code: dtype for dtype, code in DTYPE_CODES.items()}
_ROLES = {role.value: role for role in Role}
_WAYS_TO_SAVE = ("kept", "packed", "offloaded", "recomputed")
_DEEPEST_PLACE = 1000  # Python cannot call modules that are nested further
_DEEPEST_STATEMENT = 6000  # nor parse a longer chain of `elif`
_LONGEST_FORMULA, _LONGEST_CODE = 1000, 100_000


class StoredNames:
    def __init__(self) -> None:
        self.by_id: list[tuple[str, str]] = []

    def name(self, value: Value) -> str:
        return self.by_id[value.id][0]

    def statement(self, value: Value) -> str:
        return self.by_id[value.id][1]


class Rebuilder:
    def __init__(self, tables: dict[str, Json], entries: dict[str, HostArray]) -> None:
        self._tables, self._unpacker = tables, Unpacker(entries)
        self.recipes: dict[OpInfo, Json] = {}
        self.largest_array = 0
        self._arrays: list[HostArray] = []
        self._edits: list[Edit] = []
        self._texts: list[str] = []
        self._shapes: list[Shape] = []
        self._devices: list[DeviceName] = []
        self._statements: list[Statement] = []
        self._sites: list[Site] = []
        self._places: list[Place] = []
        self._scopes: list[Scope] = []
        self._loops: list[Loop] = []
        self._tensors: list[TensorInfo] = []
        self._ops: list[OpInfo] = []
        self._datas: list[tuple[Data, Shape | None]] = []
        self._values: list[Value] = []
        self._calls: list[Call] = []
        self._steps: list[StepRecord] = []
        self._names = StoredNames()
        self._gradient_names: dict[Value, str] = {}
        self._pass_titles: dict[Call, str] = {}
        self._depths: dict[Place | Statement | None, int] = {None: 0}
        self._met: set[Value] = set()  # by the calls so far
        self._stepped: set[Call] = set()

    def rebuild(self) -> Pass:
        read = self._read
        read("arrays", self._arrays, self._unpacker.take)
        self.largest_array = max((array.size for array in self._arrays), default=0)
        read("edits", self._edits, self._edit)
        read("texts", self._texts, text)
        read("shapes", self._shapes, cells.shape)
        read("devices", self._devices, _device)
        read("statements", self._statements, self._statement)
        read("sites", self._sites, self._site)
        read("places", self._places, self._place)
        read("scopes", self._scopes, self._scope)
        read("loops", self._loops, self._loop)
        read("tensors", self._tensors, self._tensor)
        read("ops", self._ops, self._op)
        read("data", self._datas, self._data)
        read("values", self._values, self._value)
        read("calls", self._calls, self._call)
        read("steps", self._steps, self._step)
        try:
            record = self._pass(self._tables.get("pass"))
        except Damage as damage:
            raise Damage(f"in its description of the pass, {damage}") from None
        last_step = len(self._steps) + bool(record.seeds and record.failure and record.failure.call)
        record.parameters = read("parameters", [], self._parameter)
        read("priors", [], self._prior)
        record.changes = read("changes", [], self._change)
        record.findings = read("findings", [], lambda cell: self._finding(cell, last_step))
        return record

    def _read(
        self, name: str, table: list[Record], build: Callable[[Json], Record]
    ) -> list[Record]:
        rows = self._tables.get(name)
        if not isinstance(rows, list):
            raise Damage(f"it has no table of {name}")
        try:
            for each in rows:
                table.append(build(each))
        except Damage as damage:
            raise Damage(f"in row {len(table):,} of its {name}, {damage}") from None
        return table

    def _pass(self, cell: Json) -> Pass:
        if not isinstance(cell, dict):
            raise cells.unexpected(cell, "an object")
        roots = [look_up(self._values, each) for each in listed(cell.get("roots"))]
        seeds = listed(cell.get("seeds"))
        require(roots, "there is no root")
        require(len(seeds) == len(roots) or not (seeds or self._steps), "roots and seeds differ")
        operands = (value for call in self._calls for value in (*call.tensors(), *call.results))
        return Pass(
            calls=self._calls,
            values=list(dict.fromkeys([*operands, *roots])),
            roots=roots,
            names=self._names,
            seeds=[self._numbers(seed, root.shape) for seed, root in zip(seeds, roots)],
            steps=self._steps,
            failure=None if cell.get("failure") is None else self._failure(cell["failure"]),
            site=optional(self._sites, cell.get("site")),
            to_all_leaves=flag(cell.get("to_all_leaves")),
            advice=text(cell.get("advice")),
            gradient_names=self._gradient_names,
            pass_titles=self._pass_titles,
        )

    def _failure(self, cell: Json) -> Failure:
        call, message = row(cell, 2)
        failure = Failure(optional(self._calls, call), text(message))
        require(failure.call not in self._stepped, "the step that failed also finished")
        return failure

    def _edit(self, cell: Json) -> Edit:
        return read_edit(cell, self._arrays, self._edits, self.largest_array)

    def _statement(self, cell: Json) -> Statement:
        parent, lines, is_loop = row(cell, 3)
        pairs = (row(each, 2) for each in listed(lines))
        numbered = tuple((count(number), text(line)) for number, line in pairs)
        require(numbered, "it has no line")
        statement = Statement(numbered, optional(self._statements, parent), flag(is_loop))
        self._depths[statement] = self._depths[statement.parent] + 1
        require(self._depths[statement] <= _DEEPEST_STATEMENT, "blocks are nested too deeply")
        return statement

    def _site(self, cell: Json) -> Site:
        source, qualified_name, body, statement, extent = row(cell, 5)
        first, start, last, stop = map(count, row(extent, 4))
        return Site(
            _source(source),
            text(qualified_name),
            count(body),
            optional(self._statements, statement),
            (first, start, last, stop),
        )

    def _parameter(self, cell: Json) -> ModelParameter:
        names, tensor, shape, requires_grad, was_cut, norm = row(cell, 6)
        require(listed(names), "it has no name")
        return ModelParameter(
            _texts(names),
            look_up(self._tensors, tensor),
            look_up(self._shapes, shape),
            flag(requires_grad),
            flag(was_cut),
            None if norm is None else cells.number(norm),
        )

    def _place(self, cell: Json) -> Place:
        parent, kind, name, owner = row(cell, 4)
        place = Place(text(kind), optional(self._places, parent), text(name), text(owner))
        self._depths[place] = self._depths[place.parent] + 1
        require(self._depths[place] <= _DEEPEST_PLACE, "modules are nested too deeply")
        return place

    def _scope(self, cell: Json) -> Scope:
        parent, label = row(cell, 2)
        label = text(label) if type(label) is str else look_up(self._places, label)
        return Scope(optional(self._scopes, parent), label)

    def _loop(self, cell: Json) -> Loop:
        within, header, line, turns, is_guess = row(cell, 5)
        return Loop(self._turn(within), text(header), count(line), count(turns), flag(is_guess))

    def _turn(self, cell: Json) -> Turn | None:
        if cell is None:
            return None
        loop, number = row(cell, 2)
        turn = look_up(self._loops, loop), count(number)
        require(0 < turn[1] <= turn[0].turns, "its loop has no such turn")
        return turn

    def _tensor(self, cell: Json) -> TensorInfo:
        site, place, is_parameter, born = row(cell, 4)
        return TensorInfo(
            site=optional(self._sites, site),
            place=optional(self._places, place),
            is_parameter=flag(is_parameter),
            born=count(born) - 1,
        )

    def _op(self, cell: Json) -> OpInfo:
        name, inputs, outputs, caches, roles, differentiable, elementwise, *rest = row(cell, 12)
        arguments, formulas, code, recipe, defaults = rest
        pairs = (row(each, 2) for each in listed(arguments))
        op = OpInfo(
            name=text(name),
            inputs=_texts(inputs),
            outputs=_texts(outputs),
            caches=count(caches),
            roles=frozenset(_ROLES[each] for each in _texts(roles) if each in _ROLES),
            differentiable=flag(differentiable),
            elementwise=flag(elementwise),
            arguments={text(k): text(x) if type(x) is str else cells.number(x) for k, x in pairs},
            formulas=tuple(map(_formula, listed(formulas))),
            code=text(code, _LONGEST_CODE),
            defaults={text(k): text(x) for k, x in (row(each, 2) for each in listed(defaults))},
        )
        self.recipes[op] = recipe
        return op

    def _data(self, cell: Json) -> tuple[Data, Shape | None]:
        shape, array, edit, axes, summary, how, footprint = row(cell, 7)
        how = look_up(self._texts, how)
        require(how in _WAYS_TO_SAVE, "it was saved in an unknown way")
        footprint = [self._allocation(each) for each in listed(footprint)]
        data = Data(None, how=how, footprint=footprint)
        if array is None and edit is None and summary is None:
            return data, None
        shape = look_up(self._shapes, shape)
        if array is not None:
            flat = look_up(self._arrays, array)
            data.array = shaped(flat, shape, read_axes(flat.size, shape, axes))
        elif edit is not None:
            edit = look_up(self._edits, edit)
            edited = Edited(edit, shape, read_axes(edit.size, shape, axes))
            data.rebuild, data.as_edit = edited.whole, lambda known: edited
        else:
            data = Data(None, summary=self._summary(summary, shape), how=how, footprint=footprint)
        return data, shape

    def _allocation(self, cell: Json) -> Allocation:
        device, *sizes = row(cell, 4)
        return Allocation(
            look_up(self._devices, device), *(count(size, cells.MOST_ELEMENTS) for size in sizes)
        )

    def _summary(self, cell: Json, shape: Shape) -> Summary:
        grid, whole_numbers, *rest = row(cell, 10)
        mean, std, norm, low, high = (float(cells.number(each)) for each in rest[:5])
        zeros, infs, nans = map(count, rest[5:])
        require(zeros + infs + nans <= math.prod(shape), "it counts more elements than it has")
        is_finite = all(map(math.isfinite, (mean, std, low, high)))
        require(is_finite and low <= high and std >= 0 and norm >= 0, "its figures are impossible")
        return Summary(
            shape=shape,
            whole_numbers=flag(whole_numbers),
            grid=self._thumbnail(grid, shape),
            mean=mean,
            std=std,
            norm=norm,
            low=low,
            high=high,
            zeros=zeros,
            infs=infs,
            nans=nans,
        )

    def _thumbnail(self, cell: Json, shape: Shape) -> HostArray:
        if cell is None:
            size = math.prod(shape)
            require(not size or size > MOST_SPELT_OUT, "a small tensor's summary has no elements")
            return NO_GRID
        matrix = matrix_shape(shape)
        blocks = tuple(-(-size // block) for size, block in zip(matrix, block_shape(matrix)))
        flat = look_up(self._arrays, cell)
        blocks = (0, 0) if 0 in shape else blocks
        return np.asarray(shaped(flat, blocks, read_axes(flat.size, blocks)), np.float64)

    def _numbers(self, cell: Json, shape: Shape) -> Data:
        if cell is None:
            return NOT_KEPT
        data, own = look_up(self._datas, cell)
        if own != shape and own is not None:
            raise Damage(f"a tensor of shape {shape} has numbers of shape {own}")
        return data

    def _value(self, cell: Json) -> Value:
        name, statement, shape, dtype, device, requires_grad, data, *rest = row(cell, 11)
        sums, tensor, earlier, gradient_name = rest
        texts, shape = self._texts, look_up(self._shapes, shape)
        dtype = look_up(texts, dtype)
        require(dtype in _DTYPES, "its dtype is unknown")
        value = Value(
            id=len(self._values),
            shape=shape,
            dtype=_DTYPES[dtype],
            device=look_up(self._devices, device),
            requires_grad=flag(requires_grad),
            data=self._numbers(data, shape),
            tensor=optional(self._tensors, tensor),
            earlier=None if earlier is None else _earlier(earlier),
        )
        if pairs := [row(each, 2) for each in listed(sums)]:
            value.gradient_sums = {count(at): self._numbers(data, shape) for at, data in pairs}
        self._names.by_id.append((look_up(texts, name), look_up(texts, statement)))
        if gradient_name is not None:
            self._gradient_names[value] = look_up(texts, gradient_name)
        return value

    def _call(self, cell: Json) -> Call:
        op, inputs, outputs, site, scope, grad_enabled, seen, title, turn, invocation = row(
            cell, 10
        )
        values = self._values
        call = Call(
            op=look_up(self._ops, op),
            inputs=[
                cells.plain(row(x, 1)[0]) if type(x) is list else look_up(values, x)
                for x in listed(inputs)
            ],
            outputs=[look_up(values, x) for x in listed(outputs)],
            site=optional(self._sites, site),
            scope=look_up(self._scopes, scope),
            grad_enabled=flag(grad_enabled),
            order=len(self._calls),
            turn=self._turn(turn),
            invocation=count(invocation),
        )
        require(len(call.outputs) > call.op.caches, "it has no result")
        self._met.update(call.tensors())
        require(self._met.isdisjoint(call.outputs), "its result was made or used before")
        self._met.update(call.outputs)
        call.seen = self._by_position(seen, (*call.inputs, *call.outputs)) or None
        if title is not None:
            self._pass_titles[call] = look_up(self._texts, title)
        return call

    def _by_position(self, cell: Json, operands: Sequence[Any]) -> dict[int, Data]:
        found = {}
        for each in listed(cell):
            at, data = row(each, 2)
            found[at] = self._numbers(data, _tensor_at(operands, at).shape)
        return found

    def _step(self, cell: Json) -> StepRecord:
        call, upstream, shares, saved, kept = row(cell, 5)
        call = look_up(self._calls, call)
        require(call not in self._stepped, "its call already had a step")
        self._stepped.add(call)
        sent = {}
        for share in listed(shares):
            at, data, shape = row(share, 3)
            gradient = self._numbers(data, _tensor_at(call.inputs, at).shape)
            shape = look_up(self._shapes, shape)
            sent[at] = Arrival(len(self._steps) + 1, gradient, call, at, shape)
        if call.op.elementwise:
            whole = call.outputs[0].shape
            fits = all(_broadcasts(x.shape, whole) for x in call.tensors())
            require(fits and len(call.results) == 1, "its operands do not fit its result")
        upstream = self._by_position(upstream, call.outputs)
        return StepRecord(
            call=call,
            upstream=[upstream.get(at) for at in range(len(call.outputs))],
            sent=list(sent.values()),
            saved=self._by_position(saved, (*call.inputs, *call.outputs)),
            kept=flag(kept),
        )

    def _change(self, cell: Json) -> Change:
        value, by, before, after, steps_done = row(cell, 5)
        value = look_up(self._values, value)
        before, after = (self._numbers(each, value.shape) for each in (before, after))
        return Change(value, text(by), before, after, count(steps_done, len(self._steps)))

    def _prior(self, cell: Json) -> None:
        value, before, was_added, after = row(cell, 4)
        value = look_up(self._values, value)
        total = self._numbers(after, value.shape) if flag(was_added) else None
        value.prior = Prior(self._numbers(before, value.shape), total)

    def _finding(self, cell: Json, last_step: int) -> Report:
        kind, message, cause, op, source, names, index, iteration, *rest = row(cell, 13)
        title, detail, step, values, is_error = rest
        finding = Finding(
            kind=text(kind),
            message=text(message),
            cause=cells.optional_text(cause),
            op=cells.optional_text(op),
            source=None if source is None else _source(source),
            names=None if names is None else _texts(names),
            index=None if index is None else tuple(map(count, listed(index))),
            iteration=None if iteration is None else count(iteration),
        )
        evidence = Evidence(
            title=text(title),
            detail=text(detail),
            step=None if step is None else count(step, last_step),
            values=[look_up(self._values, each) for each in listed(values)],
            is_error=flag(is_error),
        )
        return Report(finding, evidence)


def _texts(cell: Json) -> tuple[str, ...]:
    return tuple(map(text, listed(cell)))


def _device(cell: Json) -> DeviceName:
    kind, number, simulated = row(cell, 3)
    return DeviceName(text(kind, 40), None if number is None else count(number), flag(simulated))


def _source(cell: Json, may_have_caller: bool = True) -> Source:
    label, line, code, start, stop, function, caller = row(cell, 7)
    require(may_have_caller or caller is None, "a source's caller has a caller")
    label, code = text(label), text(code)
    return Source(
        file=label or UNKNOWN.file,
        line=count(line),
        text=code,
        span=(min(count(start, count(stop)), len(code)), min(stop, len(code))),
        function=text(function),
        label=label,
        caller=None if caller is None else _source(caller, False),
    )


def _earlier(cell: Json) -> Earlier:
    op, differentiable, is_in_scope = row(cell, 3)
    return Earlier(text(op), flag(differentiable), flag(is_in_scope))


def _formula(cell: Json) -> str:
    formula = text(cell, _LONGEST_FORMULA)
    try:
        list(string.Formatter().parse(formula))
    except ValueError:
        raise cells.unexpected(cell, "a formula") from None
    return formula


def _tensor_at(operands: Sequence[Any], cell: Json) -> Value:
    operand = look_up(operands, cell)
    if type(operand) is not Value:
        raise Damage(f"operand {cell} has numbers, but is no tensor")
    return operand


def _broadcasts(shape: Shape, whole: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(whole))
    return shape == whole or (len(shape) <= len(whole) and all(a in (1, b) for a, b in pairs))
