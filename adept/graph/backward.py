"""The backward pass: `steps` takes the nodes one at a time, and `_step` is the chain rule."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from adept.backend.cpu import QUIET
from adept.graph.composite import Whole, parts_of, with_parts
from adept.graph.fast_paths import can_fuse, derive_fused, steps_on_arrays
from adept.graph.gradients import Gradient, GradientTable, Patch, fit
from adept.graph.hooks import GradientHooks, check_replacement, hook_name
from adept.graph.node import Call, Node, reachable
from adept.graph.recorder import PassListener, Recorder, Share
from adept.graph.share_hooks import Edits, edit_shares, tell_of_edits
from adept.graph.state import NO_AUTOCAST, ThreadState, changed_state, local
from adept.graph.values import Deferred, GradientKey, Identity, Value

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class FreedGraphError(RuntimeError):
    """Backward needs arrays that an earlier backward has freed."""


class Root(NamedTuple):
    """A tensor from which a pass starts, and the gradient that it starts with."""

    node: Node | None
    key: GradientKey
    value: Value
    seed: Tensor


class BackwardPass:
    """One pass. It writes no `.grad`: the caller takes `results` once `steps()` has ended."""

    def __init__(
        self,
        roots: Sequence[Root],
        *,
        wanted: Collection[GradientKey] | None = None,
        create_graph: bool = False,
        retain_graph: bool = False,
        is_dry_run: bool = False,
        nodes: list[Node] | None = None,  # those to consider, latest first; by default all
    ) -> None:
        self.roots = roots
        self.wanted = wanted  # None asks for every leaf
        self.create_graph = create_graph
        self.to_all_leaves = wanted is None
        outer = local.state.running  # a hook or a custom backward may start a pass of its own
        self.is_dry_run: bool = is_dry_run or (
            outer is not None and outer.is_dry_run
        )  # leave no mark
        self.retain_graph = retain_graph or self.is_dry_run
        self.recorders: tuple[Recorder, ...] = ()  # those that see the ops of the derivatives
        self.scratch: dict[object, Any] = {}  # recomputed arrays, until their nodes need them
        # Takes back what inner passes wrote to `.grad`, if the outermost fails.
        self.undo: list[Callable[[], None]] = [] if outer is None else outer.undo
        self._undo_from = len(self.undo)
        self.listeners: list[PassListener] = []
        # Each is given the tensors with what their `.grad` is about to become.
        self.before_commit: list[Callable[[Sequence[tuple[Tensor, Tensor]]], None]] = []
        self.after_commit: list[Callable[[], None]] = []
        self.is_committed = False  # whether its results have been added to `.grad`
        self.results: dict[GradientKey, Tensor] = {}
        self.retained: list[tuple[Tensor, Tensor]] = []  # (tensor, gradient), for `retain_grad`
        self.plan = reachable([root.node for root in roots]) if nodes is None else nodes
        self._composites = [node for node in self.plan if node.call.op.has_parts]
        self._opened: list[Node] = []  # those whose parts are in the plan instead
        if self._composites:
            self._open(self._needs_parts)
        self._prune()
        if create_graph:
            self.open()
        self.current: Node | None = None  # the one whose step is under way
        self.table = GradientTable()
        self._edits: Edits = {}
        for node in self.plan:
            if node.saved is None:
                raise FreedGraphError(
                    f"Backward has already run through this graph and freed what its "
                    f"{node.call.op.name} saved. {_remedy_for_freed(self.plan)}"
                )

    def _prune(self) -> None:
        # Per node, the inputs that lead to a wanted gradient, unless all of them do.
        self._needs = None if self.wanted is None else _leading_to(self.wanted, self.plan)
        if self._needs is not None:
            self.plan = [node for node in self.plan if node in self._needs]

    def open(self) -> None:
        """Go through the parts of composite ops, rather than through them. Call it before steps."""
        if self._composites:
            self._open(lambda node: self._needs is None or node in self._needs)
            self._prune()

    def _needs_parts(self, node: Node) -> bool:
        """Whether it is open for good, or a result's gradient must include the others' shares."""
        results, wanted = node.call.results, self.wanted or ()
        is_asked = bool(node.hooks) or any(value in wanted for value in results)
        return node.context is not None or (len(results) > 1 and is_asked)

    def _open(self, is_chosen: Callable[[Node], bool]) -> None:
        chosen = [node for node in self._composites if node.saved and is_chosen(node)]
        if not chosen:
            return
        parts = {}
        # If what an op saved cannot be had, a look goes on, and shows that error at its step.
        shown = (Exception,) if self.is_dry_run and not self.create_graph else ()
        with self.inside():
            for node in chosen:
                with suppress(*shown):
                    parts[node] = node.context or parts_of(node, self.roots[0].seed)
        for node, own in parts.items():
            if self.create_graph:  # its derivative will lead back to these very nodes
                node.context = own
            for part in own:
                part.hooks = node.hooks
        self.plan = with_parts(self.plan, parts, [root.value for root in self.roots])
        self._composites = [node for node in self._composites if node not in parts]
        self._opened += parts

    def free(self) -> None:
        """Let go of what the graph saved, as a pass that does not retain it does step by step."""
        for node in (*self.plan, *self._opened):
            node.free()

    def announce(self, recorders: Sequence[Recorder]) -> None:
        """Offer this pass to recorders."""
        if self._composites and any(each.follows_parts for each in recorders):
            self.open()
        for recorder in dict.fromkeys(recorders):
            if (listener := recorder.on_backward(self)) is not None:
                self.listeners.append(listener)

    def users_code(self) -> list[object]:
        """The hooks, custom functions and the like that the pass may call."""
        code: list[object] = []
        ends: list[Any] = [root.key for root in self.roots]
        hooks: list[GradientHooks | None] = []
        for node in self.plan:
            if node.context is not None and type(node.context) is not Whole:
                code.append(node.context)
            for held in node.saved.values() if node.saved else ():
                if isinstance(held, Deferred):
                    code.append(held.calls)
            if node.hooks:
                hooks += node.hooks.values()
            ends += node.receivers
        hooks += map(_hooks_on, dict.fromkeys([end for end in ends if type(end) is Identity]))
        for hooked in filter(None, hooks):
            code += [*hooked.functions.values(), *hooked.after_op]
        return [each for each in code if each is not None]

    def inside(self) -> changed_state:
        """A block whose arithmetic counts as part of this pass."""
        return changed_state(
            grad_enabled=self.create_graph,
            recorders=self.recorders,
            running=self,
            scope=local.state.scope,
            autocast=NO_AUTOCAST,  # each derivative runs in the dtype that its op did
        )

    def steps(self, pausing: bool = True) -> Iterator[Node]:
        """Run the pass, pausing after each node. In a pause the caller's own modes hold."""
        for listener in self.listeners:
            self.recorders += listener.derivative_recorders
        if casts := local.state.autocast.cache:
            casts.clear()  # so that the next graph has no part in this one
        try:
            for root in self.roots[:1]:
                self.table.seed(root.key, root.seed)
            for root in self.roots[1:]:
                with self.inside():  # it may be added to an earlier seed
                    self.table.add(root.key, root.seed)
            if pausing:
                for node in self.plan:
                    with self.inside() as state:
                        self._run(iter([node]), state)
                    yield node
            with self.inside() as state:
                scope = state.scope
                if not pausing:
                    self._run(iter(self.plan), state)
                self.current, state.scope = None, scope
                self._finish()
                if self._opened and not self.retain_graph:
                    self.free()
        except GeneratorExit:
            raise
        except BaseException as error:
            self._end(None if self.current is None else self.current.call, error)
            raise
        self._end(None, None)

    def run(self) -> None:
        next(self.steps(pausing=False), None)

    def _step(self, node: Node, needs: Sequence[bool]) -> None:
        """The chain rule: take the gradients of the outputs, and send each input its share."""
        call, table = node.call, self.table
        upstream, arrived = [], None
        for value in call.outputs:
            total = table.take(value)
            if total is not None:
                arrived = total = self._complete(value, node, total)
            upstream.append(total)

        gradients: Sequence[Gradient | None]
        if arrived is None:
            gradients = ()
        elif node.saved is None:
            raise FreedGraphError("Another backward freed this graph during the pass.")
        elif call.op.fuses and not (self.create_graph or self.recorders) and can_fuse(arrived):
            gradients = derive_fused(node, arrived, needs)  # a GPU's fast path
        else:
            gradients = call.op.derive(node, upstream, needs)
        if type(node.context) is Whole and arrived is not None:
            gradients = node.context.settle(self, node, arrived, gradients)

        edited = node.hooks and edit_shares(self, node, upstream, gradients, self._edits)
        sent: list[Share] = []
        for position, gradient in enumerate(gradients):
            if gradient is None or not needs[position]:
                continue
            target, value = node.target(position), call.inputs[position]
            if isinstance(gradient, Patch):
                shape = gradient.shape
                table.add_patch(target, gradient)
            else:
                shape = gradient._array.shape
                gradient = fit(gradient, value, node.parent(position))
                table.add(target, edited.get(position, gradient) if edited else gradient)
            sent.append((position, gradient, shape))
        for listener in self.listeners:
            listener.on_step(node, upstream, sent)

    def _run(self, nodes: Iterator[Node], state: ThreadState) -> None:
        """Run each node's `_step`, or the fast path that equals it, and free what it saved."""
        while True:
            # Set anew, in case a hook or a custom backward has changed them.
            state.grad_enabled, state.recorders = self.create_graph, self.recorders
            if self.create_graph or self.recorders:
                node = next(nodes, None)
            else:
                node = QUIET.copy().run(steps_on_arrays, self, nodes)
            if node is None:
                return
            self.current, state.scope = node, node.call.scope
            self._step(node, self.needs_of(node))
            if not self.retain_graph:
                node.free()

    def needs_of(self, node: Node) -> Sequence[bool]:
        """Per input, whether this pass sends it a gradient."""
        return node.needs if self._needs is None else self._needs[node]

    def _complete(self, value: Value, node: Node, gradient: Tensor) -> Tensor:
        """The gradient of a node's output, now that everything that adds to it has run."""
        if self._edits:
            tell_of_edits(self, value, gradient, self._edits)
        if node.hooks is not None and value in node.hooks:
            gradient = self._call_hooks(node.hooks[value], value, gradient)
        if self.wanted is not None and value in self.wanted:
            self.results[value] = gradient
        return gradient

    def _finish(self) -> None:
        """Collect the gradients of the leaves, and of wanted tensors whose nodes did not run."""
        senders = [*(root.node for root in self.roots)]
        if self.wanted is not None:
            senders += [r for node in self.plan for r in node.receivers if isinstance(r, Node)]
        hooked = {v: h for node in senders if node and node.hooks for v, h in node.hooks.items()}
        for key in self.table.remaining():
            if self.wanted is not None and key not in self.wanted:
                continue
            gradient = self.table.take(key)
            assert gradient is not None
            if self._edits:
                tell_of_edits(self, key, gradient, self._edits)
            hooks = _hooks_on(key) if isinstance(key, Identity) else hooked.get(key)
            self.results[key] = self._call_hooks(hooks, key, gradient) if hooks else gradient

    def _call_hooks(self, hooks: GradientHooks, key: GradientKey, gradient: Tensor) -> Tensor:
        for hook in list(hooks.functions.values()):
            gradient = self.call_hook(hook, key, gradient)
        retainer = None if hooks.retainer is None else hooks.retainer()
        if retainer is not None:
            self.retained.append((retainer, gradient))
        return gradient

    def call_hook(
        self, hook: Callable[..., Any], key: GradientKey, gradient: Tensor, *first: Any
    ) -> Tensor:
        """The gradient as `hook(*first, gradient)` leaves it."""
        # Other tensors may share this gradient, so a hook that writes to it gets its own.
        given = gradient._frozen_copy()
        returned = hook(*first, given)
        after = check_replacement(hook, gradient, given if returned is None else returned)
        after = after._frozen_copy()
        if after._array is not gradient._array:
            for listener in self.listeners:
                listener.on_change(key, hook_name(hook), gradient, after)
        return after

    def _end(self, failed_at: Call | None, error: BaseException | None) -> None:
        self.scratch.clear()
        if error is not None:
            while len(self.undo) > self._undo_from:
                self.undo.pop()()
        listeners, self.listeners = self.listeners, []
        _tell_of_end(listeners, failed_at, error)


def _tell_of_end(
    listeners: Sequence[PassListener], failed_at: Call | None, error: BaseException | None
) -> None:
    if listeners:
        try:
            listeners[0].on_end(failed_at, error)
        finally:  # each hears of it, even if one raises
            _tell_of_end(listeners[1:], failed_at, error)


def _hooks_on(end: Identity) -> GradientHooks | None:
    """Of a leaf, or of a computed tensor at which a gradient manager's graph ends."""
    tensor = end.tensor()
    if tensor is None or tensor._node is None:
        return None if tensor is None else tensor._hooks
    return (tensor._node.hooks or {}).get(tensor._current_value())


def _leading_to(wanted: Collection[GradientKey], nodes: list[Node]) -> dict[Node, list[bool]]:
    """The nodes that lead to a wanted gradient, and which of their inputs do."""
    useful: dict[Node, list[bool]] = {}
    leading = set(wanted)
    for node in reversed(nodes):
        needs = [needed and node.target(at) in leading for at, needed in enumerate(node.needs)]
        if any(needs):
            useful[node] = needs
            leading.update(node.call.outputs)
    return useful


def _remedy_for_freed(plan: Sequence[Node]) -> str:
    """If the same code made a freed node and one that follows it, a loop has carried a tensor."""
    freed = {(node.call.site, node.call.op.name) for node in plan if node.saved is None}
    tainted: set[Node] = set()
    for node in reversed(plan):
        if node.saved is None:
            tainted.add(node)
        elif any(type(each) is Node and each in tainted for each in node.receivers):
            if (node.call.site, node.call.op.name) in freed:
                return (
                    "A tensor from an earlier iteration, such as a recurrent state or a running "
                    "total, is used in this one. Call .detach() on it between iterations."
                )
            tainted.add(node)
    return "Run the forward pass again, or pass retain_graph=True to the first backward."
