"""The one table of what PyTorch's functions are to a recording, and which ops of adept's match.

A function that is not listed is a call under its own name.
"""

from __future__ import annotations

import enum
import functools
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import adept
from adept.records.ops import Role


class Use(enum.Enum):
    CALL = enum.auto()
    LOOK = enum.auto()  # it gives no tensor, or none that a pass could show
    ASSIGN = enum.auto()  # to `.data` or `.grad`
    WRITE = enum.auto()  # it changes its first argument
    SOMETIMES_WRITES = enum.auto()  # see `written_by`
    FACTORY = enum.auto()  # its result depends on no tensor's numbers
    ESCAPE = enum.auto()
    GRAD = enum.auto()
    HOOK = enum.auto()
    NEW_LEAF = enum.auto()
    DETACH = enum.auto()  # in place
    BACKWARD = enum.auto()


_USES = {
    Use.LOOK: """
        size dim numel stride element_size storage_offset data_ptr untyped_storage is_contiguous
        is_floating_point is_complex get_device retain_grad backward_hooks equal allclose
        __len__ __hash__ __repr__ __format__ __deepcopy__ __reduce_ex__ __setstate__ __dir__
        _set_grad_enabled _record_function_enter_new _record_function_exit share_memory_
        _has_compatible_shallow_copy_type register_post_accumulate_grad_hook
    """,
    Use.WRITE: """
        __setitem__ __iand__ __ior__ __ixor__ __ilshift__ __irshift__ __ipow__ __ifloordiv__
        __imod__ __idiv__ __itruediv__ __iadd__ __isub__ __imul__
    """,
    Use.SOMETIMES_WRITES: "batch_norm instance_norm embedding embedding_bag",
    Use.FACTORY: """
        zeros_like ones_like empty_like full_like rand_like randn_like randint_like new_zeros
        new_ones new_empty new_full new_empty_strided
    """,
    Use.HOOK: "register_hook",
    Use.NEW_LEAF: "requires_grad_",
    Use.DETACH: "detach_",
    Use.BACKWARD: "backward grad",
}
_USE_BY_NAME = {name: use for use, names in _USES.items() for name in names.split()}
_PROPERTIES = {"data", "T", "mT", "H", "mH", "real", "imag"}  # the others are only looks

ESCAPES = {
    **dict.fromkeys(("item", "__float__", "__int__", "__index__", "__complex__"), "item"),
    **{"__bool__": "bool", "tolist": "tolist", "numpy": "numpy", "__array__": "numpy"},
    "__dlpack__": "dlpack",
}

# These write to so little of a tensor that a copy of all of it would cost more than they do.
PARTIAL_WRITES = frozenset((
    "__setitem__", "index_put_", "index_copy_", "index_add_", "index_fill_", "scatter_",
    "scatter_add_", "put_",
))  # fmt: skip

# By a function's name without its underscores, that of adept's op for it, if they differ.
_OP_NAMES = {
    "getitem": "index", "setitem": "write", "rsub": "sub", "rdiv": "div", "rtruediv": "div",
    "rpow": "pow", "ipow": "pow", "rmatmul": "matmul", "floordiv": "floor_divide",
    "rfloordiv": "floor_divide", "rmod": "remainder", "invert": "bitwise_not", "and": "bitwise_and",
    "or": "bitwise_or", "xor": "bitwise_xor", "iand": "bitwise_and", "ior": "bitwise_or",
    "true_divide": "div", "divide": "div", "multiply": "mul", "subtract": "sub", "negative": "neg",
    "absolute": "abs", "clip": "clamp", "clamp_min": "clamp", "clamp_max": "clamp",
    "concat": "cat", "concatenate": "cat", "t": "transpose", "mT": "transpose",
    "swapaxes": "transpose", "swapdims": "transpose", "movedim": "permute", "moveaxis": "permute",
    "view_as": "view", "reshape_as": "reshape", "expand_as": "expand", "broadcast_to": "expand",
    "log_sigmoid": "logsigmoid", "vector_norm": "norm", "inverse": "inv", "arcsin": "asin",
    "arccos": "acos", "arctan": "atan", "expit": "sigmoid",
}  # fmt: skip
_OTHER_OPS = {"T": ("transpose", "permute"), "max": ("maximum",), "min": ("minimum",)}

CONVERSIONS = frozenset((
    "to", "type", "type_as", "cpu", "cuda", "float", "double", "half", "bfloat16", "long", "int",
    "short", "byte", "char", "bool",
))  # fmt: skip
# Of their tensors, adept's op leaves out those whose numbers do not matter.
WITH_IDLE_OPERANDS = frozenset(
    ("batch_norm", "instance_norm", "view_as", "reshape_as", "expand_as")
)

# adept's ops for these take the random numbers as an operand, or give one piece each.
NEVER_MATCHED = frozenset((
    "dropout", "bernoulli", "normal", "multinomial", "split", "chunk", "unbind", "detach", "data",
    "tensor", "new_tensor", "scaled_dot_product_attention",
))  # fmt: skip
ROLES = {
    name: frozenset(roles)
    for names, roles in {
        "detach data": (Role.VIEW, Role.DETACH),
        "tensor new_tensor": (Role.REWRAP,),
        "requires_grad": (Role.NEW_LEAF,),
        "normal bernoulli poisson": (Role.SAMPLE,),
        "split chunk unbind unflatten tensor_split split_with_sizes": (Role.VIEW,),
    }.items()
    for name in names.split()
}

_DRAWS = re.compile("dropout|attention|lstm|gru|rnn|rrelu|gumbel|fractional|normal$|bernoulli")

# Arguments that PyTorch forgets to hand to a mode.
DROPPED = {torch.nn.functional.l1_loss: "weight", torch.functional.chain_matmul: "out"}

# A tensor that is given twice to one of these gets two shares. From any other it gets their sum.
KEEP_EDGES_IN_ORDER = frozenset((
    "add", "sub", "mul", "div", "pow", "where", "maximum", "minimum", "cat", "stack", "dot",
    "matmul", "mm", "bmm",
))  # fmt: skip


class Entry(NamedTuple):
    use: Use
    name: str  # PyTorch's own
    word: str  # that, without underscores around it or the name of its module
    op_names: tuple[str, ...]  # those that adept's op for it may have
    counterpart: Callable[..., Any] | None  # adept's function with the same arguments
    may_draw: bool  # random numbers
    dropped: str | None  # see `with_dropped`


@functools.lru_cache(maxsize=4096)
def entry_for(function: Any) -> Entry:
    name = str(getattr(function, "__name__", type(function).__name__))
    use = _USE_BY_NAME.get(name.partition(".")[0], Use.CALL)  # after the dot is its overload
    if name in ("__get__", "__set__"):
        is_read, name = name == "__get__", getattr(function.__self__, "__name__", "")
        use = Use.CALL if is_read and name in _PROPERTIES else Use.LOOK
        use = Use.GRAD if is_read and name == "grad" else use
        use = Use.ASSIGN if not is_read and name in ("data", "grad") else use
    elif name in ESCAPES:
        use = Use.ESCAPE
    elif use is Use.CALL and name.partition(".")[0].endswith("_") and not name.endswith("__"):
        use = Use.WRITE
    word = name.strip("_").removeprefix("linalg_").removeprefix("special_")
    op_names = _OP_NAMES.get(word, word), *_OTHER_OPS.get(word, ())
    counterpart = _counterpart(function, name, word)
    is_unknown = counterpart is None and word not in ROLES and word not in CONVERSIONS
    may_draw = is_unknown or bool(_DRAWS.search(word))
    return Entry(use, name, word, op_names, counterpart, may_draw, DROPPED.get(function))


def _counterpart(function: Any, name: str, word: str) -> Callable[..., Any] | None:
    if word in NEVER_MATCHED or function is torch.nn.functional.unfold:
        return None
    if name in _PROPERTIES:
        return lambda tensor: getattr(tensor, name)
    spelling = name if name.endswith("__") else "logsigmoid" if word == "log_sigmoid" else word
    for theirs, ours in (
        (torch.nn.functional, adept.nn.functional),
        (torch, adept),
        (torch.linalg, adept.linalg),
    ):
        if any(getattr(theirs, each, None) is function for each in (name, spelling)):
            return getattr(ours, spelling, None)
    is_method = getattr(function, "__qualname__", "").startswith("Tensor")
    spelling = {"__setitem__": "__getitem__", "__rdiv__": "__rtruediv__"}.get(name, spelling)
    return getattr(adept.Tensor, spelling, None) if is_method else None


def with_dropped(function: Any, name: str, kwargs: Any) -> Any:
    """Without it the result would change. The function's own frame still has it."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_code is not function.__code__:
        frame = frame.f_back
    given = None if frame is None else frame.f_locals.get(name)
    return kwargs if given is None else {**(kwargs or {}), name: given}


def written_by(entry: Entry, args: Any, kwargs: Any) -> Any:
    """The tensors that a call will write to, perhaps in lists."""
    if kwargs and kwargs.get("out") is not None:
        return kwargs["out"]
    if entry.use is Use.WRITE or (kwargs and kwargs.get("inplace")):
        if entry.name.startswith(("_fused", "_amp")):
            return args
        return args[0] if args else kwargs.get("tensor", kwargs.get("input"))
    return None


def statistics_of(entry: Entry, args: Any, kwargs: Any) -> list[Any]:
    """What a call changes besides computing its result, without a trace in the graph."""
    if entry.word.startswith("embedding"):
        return [args[1]] if kwargs.get("max_norm") is not None else []
    if kwargs.get("training") is False or kwargs.get("use_input_stats") is False:
        return []
    given = (*args[1:], *kwargs.values())
    return [each for each in given if isinstance(each, torch.Tensor) and not each.requires_grad]
