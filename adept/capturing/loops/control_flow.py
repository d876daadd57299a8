"""A function's control flow, read from its source, with only its loops and its ops in it.

Between two ops the function ran no other, so it took a route that passes none. Mostly there is one
such route, and it tells whether a loop came round, and which.
"""

from __future__ import annotations

import ast
import builtins
import dis
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import CodeType

from adept.capturing.loops.moves import Move, Statement, instruction_at, shared
from adept.capturing.naming.source import SourceReader, Syntax

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef | ast.Module
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_OPERATORS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.AugAssign, ast.Attribute)


@dataclass(eq=False)
class _Point:
    """A place in the function: an op, the start of a turn, or just a fork."""

    next: list[_Point] = field(default_factory=list)
    loops: tuple[Statement, ...] = ()
    begins_turn: bool = False  # of the innermost of `loops`
    if_empty: _Point | None = None  # before a loop: where it goes on if that has no turn
    offsets: list[int] = field(default_factory=list)  # of an op
    repeats: bool = False  # whether it may run several ops with no loop of ours, as `sum` does


class RoutesInSource:
    def __init__(
        self,
        code: CodeType,
        nodes: Mapping[int, ast.AST],
        syntax: Syntax,
        always_runs_op: Callable[[int], bool],
    ) -> None:
        """`nodes` has the expression at each offset that ran an op, or called what did."""
        self._syntax, self._always_runs_op = syntax, always_runs_op
        self._points: dict[int, _Point] = {}
        self._ops: dict[ast.AST, dict[bool, _Point]] = {}  # `a[i] += b` reads, and later stores
        self._first_offsets: dict[ast.AST, int] = {}  # of the nodes with ops in them
        for offset, node in sorted(nodes.items()):
            stores = _opname(code, offset).startswith("STORE")
            point = self._ops.setdefault(node, {}).setdefault(stores, _Point())
            point.offsets.append(offset)
            point.repeats = _repeats(node)
            self._points[offset] = point
            around: ast.AST | None = node
            while around is not None and around not in self._first_offsets:
                self._first_offsets[around], around = offset, syntax.parents.get(around)
        self._loops: tuple[Statement, ...] = ()
        self._exits: list[tuple[_Point, _Point]] = []  # where `continue` and `break` go
        self._handlers: list[_Point] = []
        self._turns: list[_Point] = []
        self._end = _Point()
        self._start = self._body(_owner(code, next(iter(nodes.values())), syntax))

    @classmethod
    def read(
        cls,
        code: CodeType,
        offsets: Collection[int],
        sources: SourceReader,
        always_runs_op: Callable[[int], bool],
    ) -> RoutesInSource | None:
        """None if the source is not to be had. Fetching a loop's next item is no part of a turn."""
        own = [at for at in offsets if not _opname(code, at).endswith("_ITER")]
        nodes = {at: node for at in own if (node := sources.node((code, at))) is not None}
        if not nodes or not all(sources.source((code, at)).text for at in own):
            return None
        try:
            return cls(code, nodes, sources.syntax((code, 0)), always_runs_op)
        except RecursionError:  # hundreds of `elif`s
            return None

    def find_hidden_turns(self) -> None:
        for turn in self._turns:
            depth = len(turn.loops)
            reached = self._reach(turn, depth, self._is_sure)
            turn.loops[-1].hides_turns = (turn, depth) in reached

    def loops(self, offset: int) -> tuple[Statement, ...] | None:
        point = self._points.get(offset)
        return point.loops if point is not None and point.next else None

    def moves(self, start: int, stop: int) -> list[Move]:
        first, second = self._points[start], self._points[stop]
        depth = shared(first.loops, second.loops)
        again = [Move(depth, False)] if first is second and first.repeats else []

        def moves(blocks: Callable[[_Point], bool]) -> list[Move]:
            levels = [at for point, at in self._reach(first, depth, blocks) if point is second]
            levels.sort(key=lambda at: (at > 0, -at))
            return [Move(at or depth, at > 0) for at in levels]

        if found := again + moves(self._is_sure):
            return found
        # Something that runs an op at other times ran none, as `x.to(device)` may.
        found = moves(lambda point: False)
        return found if found and found[0].turns else [Move(depth, False)]

    def always_runs_op(self) -> bool:
        """Whether a call of the function does, if each of its loops has a turn."""
        reached = self._reach(_Point([self._start]), 0, self._is_sure, loops_run=True)
        return (self._end, 0) not in reached

    def _is_sure(self, point: _Point) -> bool:
        return bool(point.offsets) and all(map(self._always_runs_op, point.offsets))

    def _reach(
        self, start: _Point, depth: int, blocks: Callable[[_Point], bool], loops_run: bool = False
    ) -> set[tuple[_Point, int]]:
        """Where one can get to, and the outermost of the `depth` outer loops to turn, or 0."""
        found: set[tuple[_Point, int]] = set()
        pending = [(each, 0) for each in start.next]
        while pending:
            point, turned = pending.pop()
            level = len(point.loops)
            if point.begins_turn and level <= depth and point.loops == start.loops[:level]:
                turned = min(turned or level, level)
            if (point, turned) in found:
                continue
            found.add((point, turned))
            if not blocks(point):
                pending += [(each, turned) for each in point.next]
                if point.if_empty is not None and not loops_run:
                    pending.append((point.if_empty, turned))
        return found

    # Each of these builds backwards: given the point that follows some code, it gives its first.

    def _body(self, owner: ast.AST) -> _Point:
        if isinstance(owner, _Comprehension):
            return self._clauses(owner, owner.generators, self._end)
        assert isinstance(owner, _Function)
        if isinstance(owner, ast.Lambda):
            return self._expressions([owner.body], self._end)
        return self._block(owner.body, self._end)

    def _block(self, statements: Sequence[ast.stmt], after: _Point) -> _Point:
        for statement in reversed(statements):
            after = self._statement(statement, after)
        return after

    def _statement(self, node: ast.stmt, after: _Point) -> _Point:
        match node:
            case ast.If(test, body, orelse):
                fork = _Point([self._block(body, after), self._block(orelse, after)])
                return self._expressions([test], fork)
            case ast.For() | ast.AsyncFor():
                ended = self._block(node.orelse, after)
                loop = self._loop(node, lambda end: self._block(node.body, end), ended, after)
                return self._expressions([node.iter], loop)
            case ast.While():  # its test runs once more than it turns, so that tells nothing
                ended = self._block(node.orelse, after)
                return self._loop(node, lambda end: self._block(node.body, end), ended, after)
            case ast.Continue() | ast.Break():
                return self._exits[-1][isinstance(node, ast.Break)]
            case ast.Return():
                return self._expressions([node], self._end)
            case ast.Raise():
                return self._expressions([node], _Point([*self._handlers]))
            case ast.With(items, body) | ast.AsyncWith(items, body):
                return self._expressions(items, self._block(body, after))
            case ast.Match(subject, cases):
                branches = [self._block(case.body, after) for case in cases]
                is_total = ast.unparse(cases[-1].pattern) == "_" and cases[-1].guard is None
                guards = [case.guard for case in cases if case.guard]
                fork = _Point(branches if is_total else [*branches, after])
                return self._expressions([subject], self._maybe(guards, fork))
            case ast.Try() | ast.TryStar():
                after = self._block(node.finalbody, after)
                handlers = [self._block(handler.body, after) for handler in node.handlers]
                rest, outer = self._block(node.orelse, after), self._handlers
                self._handlers = [*outer, *handlers]
                tried, self._handlers = self._block(node.body, rest), outer
                return _Point([tried, *handlers])
        return self._expressions([node], after)

    def _loop(
        self,
        node: ast.For | ast.AsyncFor | ast.While | ast.comprehension,
        body: Callable[[_Point], _Point],
        ended: _Point,
        broken: _Point,
    ) -> _Point:
        text = self._syntax.text_of
        if isinstance(node, ast.While):
            statement = Statement(f"while {text(node.test)}", node.lineno)
        else:
            header = f"for {text(node.target)} in {text(node.iter)}"
            statement = Statement(header, node.target.lineno, _length(node))
        outer, self._loops = self._loops, (*self._loops, statement)
        turn = _Point([], self._loops, begins_turn=True)
        end = _Point([turn, ended])
        self._turns.append(turn)
        self._exits.append((end, broken))
        turn.next.append(body(end))
        self._exits.pop()
        self._loops = outer
        return _Point([turn], if_empty=None if statement.length else ended)

    def _clauses(
        self, node: _Comprehension, clauses: Sequence[ast.comprehension], after: _Point
    ) -> _Point:
        """A comprehension from one `for` on, whose iterable has been worked out."""
        clause, *inner = clauses

        def body(end: _Point) -> _Point:
            if inner:
                rest = self._expressions([inner[0].iter], self._clauses(node, inner, end))
            else:
                made = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
                rest = self._expressions(made, end)
            for test in reversed(clause.ifs):
                rest = self._expressions([test], _Point([rest, end]))
            return rest

        return self._loop(clause, body, after, after)

    def _maybe(self, nodes: Sequence[ast.AST], after: _Point) -> _Point:
        for node in reversed(nodes):
            after = _Point([self._expressions([node], after), after])
        return after

    def _expressions(self, nodes: Sequence[ast.AST], after: _Point) -> _Point:
        for _, part in sorted(self._parts(nodes), key=lambda each: -each[0]):
            if isinstance(part, _Point):
                part.next, part.loops = [after, *self._handlers], self._loops
                after = part
            elif isinstance(part, ast.IfExp):
                fork = _Point([self._expressions([x], after) for x in (part.body, part.orelse)])
                after = self._expressions([part.test], fork)
            elif isinstance(part, ast.BoolOp):
                after = self._expressions(part.values[:1], self._maybe(part.values[1:], after))
            else:
                assert isinstance(part, _Comprehension)
                after = self._clauses(part, part.generators, after)
                after = self._expressions([part.generators[0].iter], after)
        return after

    def _parts(self, nodes: Sequence[ast.AST]) -> Iterator[tuple[float, _Point | ast.AST]]:
        """The ops and the forks in expressions, with the offsets that give their order."""
        pending = list(nodes)
        for node in pending:
            if node not in self._first_offsets:
                continue
            own = self._ops.get(node, {}).values()
            yield from ((point.offsets[0], point) for point in own)
            if isinstance(node, ast.IfExp | ast.BoolOp | _Comprehension):
                yield self._first_offsets[node] - 0.5, node
            else:
                pending += ast.iter_child_nodes(node)


def _opname(code: CodeType, offset: int) -> str:
    return dis.opname[code.co_code[instruction_at(code, offset)]]


def _owner(code: CodeType, node: ast.AST, syntax: Syntax) -> ast.AST:
    """The function, or the comprehension with a frame of its own, that `node` is code of."""
    is_comprehension, inside = code.co_name in _COMPREHENSIONS, [node]
    while (parent := syntax.parents.get(node)) is not None:
        if isinstance(parent, _Comprehension):
            kind = "<genexpr>" if isinstance(parent, ast.GeneratorExp) else type(parent).__name__
            if kind.lower() in code.co_name and parent.generators[0].iter not in inside:
                return parent
        elif isinstance(parent, _Function) and not is_comprehension:
            body = parent.body if isinstance(parent.body, list) else [parent.body]
            if node in body:  # and not a decorator or a default
                return parent
        inside.append(node := parent)
    return node


def _repeats(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return not isinstance(node, (*_OPERATORS, ast.ListComp, ast.SetComp, ast.DictComp))
    if isinstance(node.func, ast.Attribute):
        owner = getattr(node.func.value, "id", "")
        return owner in ("functools", "itertools", "math") or node.func.attr == "extend"
    name = getattr(node.func, "id", "")
    return name == "reduce" or (hasattr(builtins, name) and name not in ("abs", "pow", "round"))


def _length(loop: ast.For | ast.AsyncFor | ast.comprehension) -> int | None:
    """How many turns a loop over `range(5)` or `(a, b)` takes, if nothing can end it sooner."""
    if any(isinstance(each, ast.Break | ast.Return | ast.Raise) for each in ast.walk(loop)):
        return None
    match loop.iter:
        case ast.Tuple(items) | ast.List(items):
            return None if any(isinstance(x, ast.Starred) for x in items) else len(items)
        case ast.Call(ast.Name("range"), arguments):
            try:
                return len(range(*map(ast.literal_eval, arguments)))
            except (ValueError, TypeError, OverflowError):
                return None
    return None
