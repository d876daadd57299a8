"""Finding a name for every tensor, without the user giving any."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from adept.capturing.naming.source import SourceReader
from adept.capturing.naming.variables import Variables
from adept.graph.node import Call
from adept.graph.sites import Site
from adept.graph.values import Value
from adept.ops.structure.indexing import Slice
from adept.records.ops import Role
from adept.records.scopes import Place
from adept.tensors.tensor import Tensor

_OPERATORS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.AugAssign, ast.Attribute)
_SPLITS = ("split", "chunk", "unbind")
# Functions that give two results by an op each, and what follows the call to pick either.
_PAIRS = {
    "aminmax": {"amin": ".min", "amax": ".max"},
    "std_mean": {"std": "[0]", "mean": "[1]"},
    "var_mean": {"var": "[0]", "mean": "[1]"},
}
_MODULE_NAMES = ("adept", "torch", "F", "functional", "linalg")
_CONVERSIONS = ("to", "type", "cuda", "cpu")


def given_name(value: Value) -> str | None:
    """The name that the user or a module gave to a tensor."""
    identity = value.identity
    if identity is None:
        return None
    return identity.name or (identity.place.path if identity.place else None)


class _Written(NamedTuple):
    """What the source says at a site. It is read once, however often a loop comes by."""

    node: ast.AST | None
    called: str  # the last word of the function's name, if it is a call
    expression: str | None
    assigned: str | None  # the variable that gets its whole result
    is_handed_on: bool  # returned or generated, so that it gets its variable elsewhere


class Namer:
    """Names the values of some calls: by `.name`, module path, variable, expression, or op."""

    def __init__(self, calls: Sequence[Call], variables: Variables) -> None:
        self._calls = calls
        ordered = sorted(calls, key=operator.attrgetter("order"))
        self.sources = SourceReader(map(operator.attrgetter("site"), ordered))
        self.variables = variables
        self._names: dict[Value, str] = {}
        self._sites: dict[tuple[int, int] | None, _Written] = {}
        self._plain: dict[tuple[int, int, str], _Written | None] = {}
        self._pieces: dict[Call, tuple[int, int]] = {}
        self._first_piece: dict[Call, Call] = {}

    @functools.cached_property
    def _makers(self) -> dict[Value, Call]:
        return {value: call for call in self._calls for value in call.outputs}

    @functools.cached_property
    def _users(self) -> dict[Value, list[Call]]:
        users: dict[Value, list[Call]] = {}
        for call in dict.fromkeys(self._calls):
            for value in call.inputs:
                if isinstance(value, Value):
                    users.setdefault(value, []).append(call)
        return users

    def name(self, value: Value) -> str:
        return self.given(value) or self.found(value)

    def given(self, value: Value) -> str | None:
        """The name from the user or a module, which may change later."""
        identity = value.identity
        if identity is None or identity.name or identity.place is None:
            return None if identity is None else identity.name
        return ".".join(filter(None, (self.owner_of(identity.place), identity.place.path)))

    def found(self, value: Value) -> str:
        """A name from the source and the variables, as they were when this Namer read them."""
        if value not in self._names:
            self._names[value] = self._find(value)
        return self._names[value]

    def statement(self, value: Value, name: str) -> str:
        """ "out = h * w" where the value was assigned; else just its name."""
        call = self._makers.get(value)
        plain = call and self._plainly_written(call)
        if call is None or not (plain or self._is_result(value, call)):
            return name
        expression = (plain or self._written(call.site)).expression
        if expression and not plain and self._is_direct(call):
            expression += self._selector(value, call) or ""
        return name if expression in (None, name) else f"{name} = {expression}"

    def owner_of(self, place: Place) -> str:
        """Among several models, the variable that holds the one that `place` is in."""
        return self.variables.get(_outermost(place), "") if self._has_several_models else ""

    @functools.cached_property
    def _has_several_models(self) -> bool:
        values = (x for call in self._calls for x in call.inputs if type(x) is Value)
        places = {value.identity.place for value in values if value.identity}
        return len({_outermost(place) for place in places if place}) > 1

    def _find(self, value: Value) -> str:
        call = self._makers.get(value)
        live = self.variables.get(value.identity or value) or self.variables.get(value)
        if call is None:
            site = value.identity.site if value.identity else None
            return (
                self._unless_copied(value, self._assigned(site, 0, 1))
                or live
                or self._as_operand(value)
                or self._made_by(site)
                or ("leaf" if value.requires_grad else "constant")
            )
        if plain := self._plainly_written(call):
            return plain.assigned or live or plain.expression or call.op.name
        if not self._is_result(value, call):
            return live or call.op.name
        if (selector := self._selector(value, call)) is not None:
            return self._one_of_several(value, call, selector, live)
        written = self._written(call.site)
        assigned = self._unless_copied(value, written.assigned)
        if written.called == "grad" and assigned in self.variables.values():
            assigned = None  # the pass's other ops were written at the same place
        variable = (assigned or live) if self._is_direct(call) else (live or assigned)
        if variable is None and written.is_handed_on:
            variable = self._as_operand(value)
        return variable or written.expression or call.op.name

    def _plainly_written(self, call: Call) -> _Written | None:
        """The source of a call with one result, unless one of the special cases applies to it."""
        if call.site is None or len(call.outputs) > 1:
            return None
        key = id(call.site[0]), call.site[1], call.op.name
        if key not in self._plain:
            written = self._written(call.site)
            is_special = call.op.name in _SPLITS or written.called in (*_PAIRS, "grad")
            is_special |= written.is_handed_on or (written.assigned or "").endswith("]")
            self._plain[key] = written if self._is_direct(call) and not is_special else None
        return self._plain[key]

    def _written(self, site: Site | None) -> _Written:
        key = site and (id(site[0]), site[1])  # code objects of different files can be equal
        if key not in self._sites:
            node = self.sources.node(site)
            parent = self.sources.syntax(site).parents.get(node) if site and node else None
            self._sites[key] = _Written(
                node,
                _called(node),
                self._expression(site),
                self._assigned(site, 0, 1),
                isinstance(parent, ast.Return | ast.GeneratorExp | ast.ListComp),
            )
        return self._sites[key]

    def _unless_copied(self, value: Value, target: str | None) -> str | None:
        """`z[0] = …` names the value if `z` is a list, but only copies it if `z` is a tensor."""
        if target and target.endswith("]"):
            for user in self._users.get(value, ())[:8]:
                is_store = isinstance(getattr(self.sources.node(user.site), "ctx", None), ast.Store)
                if is_store and self._expression(user.site) == target:
                    return None
        return target

    def _one_of_several(self, value: Value, call: Call, selector: str, live: str | None) -> str:
        """Such as "v" of `v, i = x.max(1)`, "m.values" of `m = x.max(1)`, or "x.max(1).values"."""
        site, node = call.site, self.sources.node(call.site)
        index, count = self._place_among_results(value, call)
        unpacked = self._assigned(site, index, count) if count > 1 else None
        if site is None or not isinstance(node, ast.Call) or not self._is_direct(call):
            return live or unpacked or call.op.name + selector * (len(call.results) > 1)
        syntax = self.sources.syntax(site)
        parent, whole = syntax.parents.get(node), syntax.text_of(node)
        if isinstance(parent, ast.Attribute | ast.Subscript):
            picked = syntax.text_of(parent).removeprefix(whole)
            is_only_piece = count == 1 and isinstance(getattr(parent, "slice", None), ast.Constant)
            if picked in (selector, f"[{index}]") or is_only_piece:
                return self._assigned(site, 0, 1, parent) or live or whole + picked
        if self._written(site).is_handed_on:
            live = live or self._as_operand(value)
        return unpacked or live or (self._assigned(site, 0, 1) or whole) + selector

    def _selector(self, value: Value, call: Call) -> str | None:
        """What picks a value out of the several that its expression gave, if it gave several."""
        op = call.op
        if op.name in _SPLITS and isinstance(op, Slice):
            part, (index, _) = op.key[-2], self._place_among_results(value, call)
            if not isinstance(part, slice):
                return f"[{part}]"
            has_all_before = self._first_piece[call].op.arguments()["key"][-2].start == 0
            return f"[{index}]" if has_all_before else f" ({part.start}:{part.stop})"
        if len(call.results) == 1:
            pair = _PAIRS.get(self._written(call.site).called)
            return pair.get(op.name) if pair else None
        index = call.outputs.index(value)
        if op.outputs[0].startswith("out") or index >= len(op.outputs):  # a cache
            return f"[{index}]"
        return f".{op.outputs[index].title() if op.name == 'svd' else op.outputs[index]}"

    def _place_among_results(self, value: Value, call: Call) -> tuple[int, int]:
        """Which of how many results this is. Each piece of a split has a call of its own."""
        if pair := _PAIRS.get(self._written(call.site).called):
            return int(call.op.name != next(iter(pair))), 2
        if call.op.name not in _SPLITS or not isinstance(call.op, Slice):
            return call.outputs.index(value), len(call.results)
        if call not in self._pieces:
            runs: list[list[Call]] = []
            for each in sorted(self._users[call.inputs[0]], key=lambda user: user.order):
                last = runs[-1][-1] if runs else None
                if last is None or last.site != each.site or last.order + 1 != each.order:
                    runs.append([])
                runs[-1].append(each)
            for run in runs:
                self._pieces.update({each: (at, len(run)) for at, each in enumerate(run)})
                self._first_piece.update(dict.fromkeys(run, run[0]))
        return self._pieces[call]

    def _is_direct(self, call: Call) -> bool:
        """Whether the source spells out this very op, rather than something that runs several."""
        node, called = self._written(call.site)[:2]
        if not isinstance(node, ast.Call):
            return isinstance(node, _OPERATORS)
        if Role.CUSTOM in call.op.roles and len(call.results) > 1:
            return called == "apply"
        if called in _PAIRS:
            return call.op.name in _PAIRS[called]
        return called.rstrip("_") == call.op.name.rstrip("_")

    def _is_result(self, value: Value, call: Call) -> bool:
        """Whether the expression at the site gave this value, and not a later one made from it."""
        return self._is_direct(call) or all(x.site != call.site for x in self._users.get(value, ()))

    def _expression(self, site: Site | None) -> str | None:
        node = self.sources.node(site)
        if site is None or not isinstance(node, ast.expr):
            return None
        return self.sources.syntax(site).text_of(node)

    def _assigned(
        self, site: Site | None, index: int, count: int, around: ast.AST | None = None
    ) -> str | None:
        """The variable that got the `index`th of the `count` results at `site`, or `around` it."""
        node = around or self.sources.node(site)
        if site is None or node is None:
            return None
        syntax = self.sources.syntax(site)
        if isinstance(node, ast.AugAssign):
            return syntax.text_of(node.target)
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            return syntax.text_of(node.value)
        node = _through_leaf_makers(node, syntax.parents)
        parent = syntax.parents.get(node)
        if isinstance(parent, ast.Subscript) and _called(node) == "grad":  # u_x = grad(u, x)[0]
            node, parent = parent, syntax.parents.get(parent)
        if isinstance(parent, ast.Tuple):  # a, b = first, second
            index, count = parent.elts.index(node), len(parent.elts)  # type: ignore[arg-type]
            node, parent = parent, syntax.parents.get(parent)
        if not isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            return None
        target = parent.targets[0] if isinstance(parent, ast.Assign) else parent.target
        if isinstance(target, ast.Tuple | ast.List):
            if len(target.elts) != count:
                return None
            target = target.elts[index]
        elif count > 1:
            return None
        text = syntax.text_of(target)
        return text if parent.value is node and text != "_" else None

    def _as_operand(self, value: Value) -> str | None:
        """What the code that uses a tensor calls it, if that is a plain variable."""
        for call in self._users.get(value, ())[:8]:
            node = self.sources.node(call.site)
            if isinstance(node, ast.BinOp):
                operands = [node.left, node.right]
            elif isinstance(node, ast.Subscript):
                operands = [node.value]
            elif isinstance(node, ast.Call) and self._is_direct(call):
                operands = _tensor_arguments(node, call)
            elif isinstance(node, ast.Call) and (owner := _method_owner(node)):
                # Only these are sure to be a tensor's: `model.norm(x)` may call a module.
                operands = [owner] if _called(node) in _CONVERSIONS else []
            elif isinstance(node, ast.Call) and len(node.args) == 1 and value not in self._makers:
                # The first op of `model(x)`, whose other tensors are the model's own.
                first = next((x for x in call.tensors() if not x.is_member), None)
                operands = [node.args[0] if x is first else node for x in call.inputs]
            else:
                continue
            for operand, used in zip(operands, call.inputs):
                if used is value and call.site and isinstance(operand, ast.Name | ast.Attribute):
                    return self.sources.syntax(call.site).text_of(operand)
        return None

    def _made_by(self, site: Site | None) -> str | None:
        """ "weight()" for a tensor that a function returned; else the expression that made it."""
        node = self.sources.node(site)
        if site is None or node is None:
            return None
        parents = self.sources.syntax(site).parents
        if isinstance(parents.get(_through_leaf_makers(node, parents)), ast.Return):
            return f"{site[0].co_name}()"
        return self._expression(site)


def _tensor_arguments(node: ast.Call, call: Call) -> list[ast.expr]:
    """The expressions for a call's operands, where they can be matched by counting."""
    given = [
        each for each in node.args if not isinstance(getattr(each, "operand", each), ast.Constant)
    ]
    count = sum(isinstance(operand, Value) for operand in call.inputs)
    if given != node.args[: len(given)] or not all(
        isinstance(x, Value) for x in call.inputs[:count]
    ):
        return []
    owner = getattr(node.func, "value", None)
    if owner is not None and _last_word(owner) not in _MODULE_NAMES:
        given.insert(0, owner)  # a method
    return given if len(given) == count else []


def _method_owner(node: ast.Call) -> ast.expr | None:
    """The `x` of `x.to(device)`, if tensors have such a method."""
    owner: ast.expr | None = getattr(node.func, "value", None)
    is_method = hasattr(Tensor, _called(node)) and _last_word(owner) not in ("self", *_MODULE_NAMES)
    return owner if is_method else None


def _called(node: ast.AST | None) -> str:
    return _last_word(getattr(node, "func", None))


def _last_word(node: ast.AST | None) -> str:
    """ "c" for `a.b.c`; empty for what is no name."""
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _outermost(place: Place) -> Place:
    while place.parent is not None:
        place = place.parent
    return place


def _through_leaf_makers(node: ast.AST, parents: Mapping[ast.AST, ast.AST]) -> ast.AST:
    """The whole of `tensor(...).requires_grad_()` from its first call: both are one tensor."""
    parent = parents.get(node)
    if isinstance(parent, ast.Attribute) and parent.attr == "requires_grad_":
        return parents[parent]
    return node
