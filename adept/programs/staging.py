"""The recorder behind a Trace: it fills the log, and sorts the same records into stages."""

from __future__ import annotations

import functools
import sys
import warnings
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from adept.autograd.function_op import FunctionOp
from adept.autograd.offloading import Offloader
from adept.backend.devices import CPU
from adept.backend.dtypes import is_floating
from adept.capturing.logs.entries import LoggedOp
from adept.capturing.logs.log import Log
from adept.capturing.logs.recorder import LogRecorder, PassWriter, as_op
from adept.graph.backward import BackwardPass
from adept.graph.gradients import Gradient, Patch
from adept.graph.node import Call, Node
from adept.graph.recorder import PassListener
from adept.graph.saving import is_parameter
from adept.graph.sites import capture_site, user_frame
from adept.graph.state import local
from adept.graph.values import NOT_KEPT, GradientKey, Held, Identity, Value, births
from adept.ops.layers.recurrence import ASSEMBLING
from adept.ops.pointwise.arithmetic import Add
from adept.ops.structure.indexing import Index, Unindex
from adept.ops.structure.writing import Write
from adept.programs.lineage import Lost, Origin, TensorState, holder, tensor_states
from adept.programs.program import Instruction, Program, Read, Stage
from adept.programs.randomness import StreamWatch
from adept.tensors.creation.generator import Generator
from adept.tensors.creation.noise import Draw, DrawListener, listening
from adept.tensors.memory.storage import Storage, alias_of, freeze_lazily
from adept.tensors.memory.writes import hooks_of

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class TracerWarning(UserWarning):
    """An export lacks a stage, or has fewer digits than the trace."""


def warn(message: str) -> None:
    """Warn at the user's own line."""
    level, user, frame = 1, user_frame(), sys._getframe()
    while frame is not user and frame.f_back is not None:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, TracerWarning, stacklevel=level)


class StageRecorder(LogRecorder, DrawListener):
    def __init__(self, program: Program, owner: object, code: object = None) -> None:
        super().__init__(program.log, owner)
        self.program = program
        self.block_start: int | None = None  # among the `births`, while `record()` is open
        self.in_function = False  # true while a traced function runs
        self._streams = StreamWatch(program.strays, code)
        self._writers: weakref.WeakKeyDictionary[BackwardPass, StageWriter | None]
        self._writers = weakref.WeakKeyDictionary()
        self._shared: dict[Storage, tuple[weakref.ref[Tensor], Read]] = {}  # with NumPy
        self._touched: dict[Storage, int] = {}  # those that the last op used, and when last written
        self._written: weakref.WeakSet[Storage] | None = None  # most blocks write to nothing
        self._unpacked: tuple[Call, dict[int, Held]] | None = None
        self._written_back: list[Value] = []
        self._differentiated: list[GradientKey] = []
        self._temporary: list[Value] = []  # these are inputs only if they outlive the block

    @functools.cached_property
    def _offloader(self) -> Offloader:
        return Offloader()

    def open(self, is_block: bool) -> None:
        self.block_start, self.in_function = next(births) if is_block else None, not is_block
        listening.all += (self,)

    def close(self) -> None:
        listening.all = tuple(each for each in listening.all if each is not self)
        self._streams.close()
        self._read_what_was_written()
        self._shared.clear()
        self.block_start, self.in_function = None, False
        self.program.is_open = False
        for value in self._temporary:
            if value.identity is None or value.identity.tensor() is None:
                self.program.is_input[value] = False

    def _writer(self) -> StageWriter | None:
        running = local.state.running
        return None if running is None else self._writers.get(running)

    def origin_of(self, tensor: Tensor) -> Origin:
        tensor._identity()
        return self.origin(tensor._current_value(), freeze_lazily(tensor))

    def origin(self, value: Value, held: Held) -> Origin:
        """What a value stands for now."""
        self._meet([value])
        self.program.catch_up()
        in_backward = local.state.running is not None
        return self.program.origin(TensorState(value, held), [held], 0, capture_site(), in_backward)

    def _meet(self, operands: Sequence[Any]) -> None:
        """Note which of the operands come from outside the block."""
        if self._differentiated:
            self._note_sums()
        is_input, producers = self.program.is_input, self.log.producers
        for value in operands:
            if type(value) is Value and value not in producers and value not in is_input:
                if self._written:
                    self._note_if_written(value)
                site = None if value.identity is None else value.identity.site
                is_input[value] = self._writer() is None and self._is_from_outside(value.identity)
                # Masks and indices that adept makes for an op have no site, and go when it is done.
                if site is None and is_input[value] and not is_floating(value.array_dtype):
                    self._temporary.append(value)

    def _note_if_written(self, value: Value) -> None:
        """What was written through another tensor on its memory is no constant."""
        tensor = value.identity.tensor() if value.identity else None
        if tensor is None or tensor._alias is None or not self._written:
            return
        storage = tensor._alias.storage
        if storage in self._written or (
            storage.is_exposed() and any(_overlap(storage, other) for other in self._written)
        ):
            self.program.backlog.append(tensor._identity())

    def on_shared_write(self, tensor: Tensor) -> None:
        if self.program.is_open:
            self._written = self._written or weakref.WeakSet()
            self._written.add(alias_of(tensor).storage)

    def before_pack(self, call: Call, held: Sequence[Held], tensors: Sequence[Any]) -> None:
        """Keep what replay and export read: constants, and what decides a result's shape."""
        if not self._is_listening():
            return
        values = {at: x for at, x in enumerate((*call.inputs, *call.outputs)) if type(x) is Value}
        has_empty = any(0 in value.shape for value in values.values())
        takes_masks = isinstance(call.op, Index | Unindex | Write)
        kept: dict[int, Held] = {}
        for at, value in values.items():
            is_leaf = at < len(call.inputs) and value not in self.log.producers
            is_mask = takes_masks and value.array_dtype.kind == "b"
            if at in (call.promoted or ()):  # a leaf's own array is handed over, unpacked
                continue
            if is_leaf and is_parameter(tensors[at]):
                kept[at] = held[at]
            elif has_empty or is_mask or (is_leaf and not self._is_from_outside(value.identity)):
                kept[at] = self._offloader.pack(held[at], tensors[at])  # GPU memory is to be saved
        self._unpacked = call, kept

    def _note_sums(self) -> None:
        while self._differentiated:
            key = self._differentiated.pop()
            tensor = key.tensor() if isinstance(key, Identity) else holder(key)
            if tensor is not None and tensor._grad is not None:
                self.program.lineage.changed_unseen.add(tensor._grad._identity())

    def _is_from_outside(self, identity: Identity | None) -> bool:
        if self.block_start is None:
            return False
        return identity is None or identity.site is None or identity.born < self.block_start

    def add(self, instruction: Instruction) -> None:
        self.program.catch_up()
        writer = self._writer()
        if writer is not None:
            writer.pending.append(instruction)
        else:
            self.program.add(instruction)

    def _is_listening(self) -> bool:
        return self.program.is_open or self._writer() is not None

    def on_op(self, call: Call, held: Sequence[Held]) -> None:
        if self._unpacked is not None and self._unpacked[0] is call:
            kept, self._unpacked = self._unpacked[1], None
            held = [kept.get(at, each) for at, each in enumerate(held)]
        record = as_op((call, [*held]))
        self.log.add_op(record)
        if self._is_listening():
            if type(call.op) is FunctionOp:
                self._streams.forgive_since(call.op.started)
                self._written_back = [call.outputs[at] for at in call.op.written_back]
            self._add_record(record)
            self._watch(call)

    def _add_record(self, record: LoggedOp) -> None:
        program, (call, held) = self.program, record
        if self._shared:
            self._read_what_was_written()
            self._note_shared(call)
        self._meet(call.inputs)
        entry = (
            record,
            tensor_states(call, held, self._written_back),
            local.state.running is not None,
        )
        if program.num_backwards or self.in_function:  # stages cannot wait
            program.catch_up()
            self.add(program.instruction_for(*entry))
        else:
            program.backlog.append(entry)

    def _note_shared(self, call: Call) -> None:
        for tensor in (x.identity.tensor() for x in call.inputs if type(x) is Value and x.identity):
            if tensor is not None and tensor._alias and tensor._alias.storage in self._shared:
                self._touched[tensor._alias.storage] = (
                    -1 if isinstance(call.op, Write) else tensor._alias.storage.written
                )

    def _read_what_was_written(self) -> None:
        """An array from `.numpy()` shows later writes too, so each of those is another read."""
        while self._touched:
            storage, written = self._touched.popitem()
            reference, first = self._shared[storage]
            base = reference()
            if base is not None and storage.written != written and storage.is_exposed():
                held = freeze_lazily(base)
                read = first._replace(state=TensorState(base._current_value(), held), held=held)
                self.program.backlog.append(read)

    def _sees_draws(self) -> bool:
        return self in local.state.recorders and self._is_listening()

    def before_draw(self, generator: Generator | None) -> None:
        if self._sees_draws():
            if not self.program.is_open:  # the stream has gone its own way since the block
                self._streams.after_draw()
            self._streams.before_draw(generator)

    def on_draw(
        self, draw: Draw, operands: Sequence[Tensor], result: Tensor, into: Tensor | None
    ) -> None:
        state = local.state
        if self._sees_draws():
            inputs, value = [each._current_value() for each in operands], result._current_value()
            call = Call(draw, inputs, [value], capture_site(), state.scope, state.grad_enabled)
            self.program.is_input[value] = False
            self._add_record(LoggedOp(call, [*map(freeze_lazily, operands), freeze_lazily(result)]))
        elif state.running is not None or not self.program.is_open:
            return  # a checkpoint draws again, and then puts the stream back
        elif into is None or not into.requires_grad:  # a parameter is initialised only once
            self._streams.stray("Numbers were drawn out of the trace's sight", capture_site())
        self._streams.after_draw()

    def _watch(self, call: Call) -> None:
        """A pass that starts outside the trace is not announced to it, so hooks listen for one."""
        for value in call.outputs:
            tensor = holder(value)
            if tensor is not None and tensor._node is not None:
                self.program.autograd_nodes[call] = weakref.ref(tensor._node)
                if self.program.num_backwards:
                    hooks_of(tensor).functions[self] = _JoinHook(self, value)

    def before_unseen_write(self, tensor: Tensor) -> None:
        if self.program.is_open:
            self.program.backlog.append(tensor._identity())
            if local.state.buffers_frozen:  # the write is left out, so nothing else would show it
                self.program.catch_up()
                self.program.lineage.redirect(tensor, freeze_lazily(tensor), Lost(capture_site()))

    def on_release(self, value: Value) -> None:
        self.program.catch_up()  # while the log still has the array
        super().on_release(value)

    def on_escape(self, value: Value, how: str) -> None:
        super().on_escape(value, how)
        if self._is_listening():
            if self._differentiated:
                self._note_sums()
            if value not in self.log.producers and value not in self.program.is_input:
                self._note_if_written(value)
            tensor, in_backward = holder(value), local.state.running is not None
            held = NOT_KEPT if tensor is None else freeze_lazily(tensor)
            read = Read(TensorState(value, held), held, how, capture_site(), in_backward)
            self.program.backlog.append(read)
            if tensor is not None and how in ("numpy", "dlpack"):
                alias = alias_of(tensor)
                base = tensor if alias.base is None else alias.base
                self._shared[alias.storage] = weakref.ref(base), read

    def on_backward(self, backward: BackwardPass) -> PassListener | None:
        listener = super().on_backward(backward)
        if not isinstance(listener, PassWriter) or backward.is_dry_run:
            return listener
        outer = self._writer()
        if outer is not None or self.in_function:  # it is part of what is being recorded
            self._writers[backward] = outer
            listener.derivative_recorders = (self,)
            if outer is None and backward.to_all_leaves:
                backward.listeners.append(_Leaves(self._differentiated, backward))
        elif writer := self._start_stage(backward, listener):
            listener.derivative_recorders = (self,)
            for root in backward.roots:
                writer.offer(root.seed, root.key)
        return listener

    def join(self, value: Value, gradient: Tensor) -> None:
        """Follow the running pass from here on, if it is new. `gradient` has reached `value`."""
        backward = local.state.running
        if backward is None or backward in self._writers or backward.is_dry_run:
            return
        listener = PassWriter(Log(), backward)
        writer = self._start_stage(backward, listener)
        if writer is None:
            return
        waiting = [(value, gradient), *backward.table.waiting()]
        for key, each in waiting:
            writer.offer(each, key)
        roots = {k: g for k, g in waiting if isinstance(k, Value) and k in self.program.stage_of}
        listener.record.roots = list(roots)
        listener.record.seeds = [
            g.frozen() if isinstance(g, Patch) else g._frozen_array() for g in roots.values()
        ]
        backward.listeners.append(listener)
        if self not in backward.recorders:
            backward.recorders += (self,)
            local.state.recorders = backward.recorders

    def _start_stage(self, backward: BackwardPass, listener: PassWriter) -> StageWriter | None:
        """A pass is the next stage if it runs through the last one."""
        program, writer = self.program, None
        wanted = len(program.stages) <= program.num_backwards
        if wanted and any(program.is_in_last_stage(node.call) for node in backward.plan):
            writer = StageWriter(self, backward)
            writer.stage.backward = listener.record
            backward.listeners.append(writer)
        self._writers[backward] = writer
        return writer


def _overlap(a: Storage, b: Storage) -> bool:
    """Two storages may have adopted the same NumPy memory."""
    return a.device is b.device is CPU and np.may_share_memory(a.array, b.array)


def _part(gradient: Any) -> Tensor:
    part: Tensor = gradient.part if isinstance(gradient, Patch) else gradient
    return part


class _JoinHook:
    """A gradient hook that changes nothing, but makes the recorder join the running pass."""

    __name__ = "trace"

    def __init__(self, recorder: StageRecorder, value: Value) -> None:
        self.recorder, self.value = recorder, value

    def __call__(self, gradient: Tensor) -> None:
        gradient._current_value()
        self.recorder.join(self.value, gradient)


class _Leaves(PassListener):
    """Notes whose `.grad` a pass is about to write."""

    def __init__(self, found: list[GradientKey], backward: BackwardPass) -> None:
        self.found, self.results = found, backward.results

    def on_end(self, failed_at: Call | None, error: BaseException | None) -> None:
        self.found.extend(self.results)


class StageWriter(PassListener):
    """Turns a pass into a stage. What the derivatives of untraced ops compute are its inputs."""

    def __init__(self, recorder: StageRecorder, backward: BackwardPass) -> None:
        self._recorder = weakref.ref(recorder)
        self._program, self._results = recorder.program, backward.results
        self._number = len(recorder.program.stages)
        self.stage = Stage()
        self.pending: list[Instruction] = []  # the ops of the present step
        self._offered: dict[Value, GradientKey | None] = {}
        self._named: set[Value] = set()
        self._made: set[Origin] = set()
        self._reached: set[GradientKey | None] = set()

    def offer(self, gradient: Gradient, key: GradientKey | None) -> None:
        """Note a gradient from outside. It is an input if the stage uses it."""
        value = _part(gradient)._current_value()
        known = value in self._program.stage_of or value in self._made
        is_input = value in self._program.leaves and self._program.is_input[value]
        if not known and not is_input:
            self._offered[value] = key

    def on_step(self, node: Node, upstream: Sequence[Any], sent: Sequence[Any]) -> None:
        call, stage_of = node.call, self._program.stage_of
        if call.outputs[0] in stage_of:
            self._reached.update(node.target(position) for position, _, _ in sent)
            for value, gradient in zip(call.outputs, upstream):
                given = None if gradient is None else gradient._value
                # The first to take it names it: an add hands the same gradient on.
                if given in self._offered and given not in self._named:
                    self._offered[given] = value
                    self._named.add(given)
            self._keep(self.pending)
        else:
            totals = {each._value for each in upstream if each is not None}
            made = [at for at, each in enumerate(self.pending) if totals & {*each.outputs}]
            for at, instruction in enumerate(self.pending):
                # The engine adds up gradients in whichever step brings the last of them, and
                # puts patches together as the step of their tensor begins.
                op = instruction.record and instruction.record.call.op
                assembles = isinstance(op, ASSEMBLING) and any(at <= last for last in made)
                adds = assembles or isinstance(op, Add | Unindex)
                joins_saved = assembles and any(x in stage_of for x in instruction.inputs)
                if joins_saved or (adds and not self._made.isdisjoint(instruction.inputs)):
                    self._keep([instruction])
                else:
                    self._offered.update(dict.fromkeys(instruction.outputs))
            for position, share, _ in sent:
                self.offer(share, node.target(position))
            for value, gradient in zip(call.outputs, upstream):
                if gradient is not None:
                    self._give(value, gradient)
        self.pending = []

    def _keep(self, instructions: Sequence[Instruction]) -> None:
        self.stage.instructions += instructions
        self._made.update(value for each in instructions for value in each.outputs)

    def _give(self, key: GradientKey, gradient: Tensor) -> None:
        recorder = self._recorder()
        if recorder is not None and key in self._reached:
            value = gradient._current_value()
            is_new = value not in self._program.leaves
            self.stage.gradients[key] = recorder.origin(value, freeze_lazily(gradient))
            if is_new and value in self._program.leaves:  # a seed, or a constant such as zeros
                self._program.is_input[value] = False

    def on_end(self, failed_at: Call | None, error: BaseException | None) -> None:
        program, stage = self._program, self.stage
        if error is not None or len(program.stages) != self._number:
            return
        self._keep(self.pending)
        for key, gradient in self._results.items():
            self._give(key, gradient)
        used = {x for each in stage.instructions for x in each.inputs} | {*stage.gradients.values()}
        stage.incoming = {value: key for value, key in self._offered.items() if value in used}
        program.add_stage(stage)
