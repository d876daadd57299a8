"""The public interface as it is now: a description for each dotted name.

A description is "module", "attribute", "read-only", "operator", "magic", "option", a signature such
as "def (x, dim=0)", or "class (x) < adept.Tensor", which ends with the public classes it extends.
"""

import ast
import functools
import inspect
import re
import textwrap

import adept
from adept.utils.data.fetch import WorkerInfo
from adept.viz.notebook import magics

SOURCES = adept.__path__[0]
# Users are handed these, so their constructors are no promise.
NEVER_CONSTRUCTED = {
    "adept.dtype", "adept.autograd.function.FunctionCtx", "adept.cuda.Traffic",
    "adept.diagnosis.Finding", "adept.tracing.Graph", "adept.tracing.GraphNode",
    "adept.tracing.GraphValue", "adept.tracing.Source", "adept.tracing.Step",
    "adept.tracing.Trace", "adept.viz.BackwardView", "adept.viz.Figure", "adept.viz.Watch",
}  # fmt: skip
OPERATOR = re.compile(
    r"__([ri]?(add|sub|mul|matmul|truediv|floordiv|mod|pow|and|or|xor|lshift|rshift)"
    r"|neg|pos|abs|invert|eq|ne|lt|le|gt|ge|bool|int|float|index|len|iter|next|reversed|contains"
    r"|[gs]etitem|delitem|call|enter|exit|array|buffer|dlpack|dlpack_device)__"
)


def unnamed_results():
    """Samples of the types that public functions return, but no module names."""
    x = adept.eye(2, requires_grad=True)
    return {
        "grad_fn": (-x).grad_fn,
        "register_hook": x.register_hook(print),
        "max": x.max(0),
        "aminmax": x.aminmax(),
        "histogram": x.histogram(),
        "slogdet": x.slogdet(),
        "svd": adept.linalg.svd(x),
        "get_worker_info": WorkerInfo(0, 1, 0, None),
        "load_state_dict": adept.nn.Module().load_state_dict({}),
    }


def magic_names():
    options = {
        "backward": magics._VIEW_OPTIONS,
        "graph": magics._VIEW_OPTIONS | magics._FIGURE_OPTIONS,
    }
    found = {
        f"%config.Adept.{name}": "option" for name in magics.Adept.class_own_traits(config=True)
    }
    for name in magics.Adept.magics["line"]:
        found |= {f"%{name}": "magic"} | {f"%{name}.{flag}": "option" for flag in options[name]}
    return found


def public_things(path="adept", module=adept):
    names = dir(adept) if module is adept else module.__all__
    for name in sorted(names):
        thing = getattr(module, name)
        yield f"{path}.{name}", thing
        if inspect.ismodule(thing):
            yield from public_things(f"{path}.{name}", thing)


def interface():
    things = dict(public_things())
    things |= {f"result_of_{name}": type(sample) for name, sample in unnamed_results().items()}
    classes = {}  # each under its outermost name
    for path in sorted(things, key=lambda path: (path.count("."), path)):
        if inspect.isclass(things[path]):
            classes.setdefault(things[path], path)
    found = magic_names()
    for path, thing in things.items():
        if inspect.isclass(thing):
            found[path] = describe_class(thing, classes)
            found |= {f"{path}.{name}": text for name, text in members(thing).items()}
        elif inspect.ismodule(thing):
            found[path] = "module"
        else:
            found[path] = f"def {parameters(thing)}" if callable(thing) else "attribute"
    return found


def is_ours(cls):
    return cls.__module__.partition(".")[0] == "adept"


def describe_class(cls, classes):
    extended = [
        classes.get(base) or base.__name__
        for base in cls.__mro__[1:]
        if base in classes or (base.__module__ == "builtins" and base is not object)
    ]
    made_by = None
    if classes[cls].startswith("adept") and classes[cls] not in NEVER_CONSTRUCTED:
        made_by = constructor(cls)
    return " ".join(filter(None, ["class", made_by, extended and "<", *extended]))


def constructor(cls):
    # Not inspect.signature(cls), which chooses among these differently in each Python.
    for owner, name in ((type(cls), "__call__"), (cls, "__init__"), (cls, "__new__")):
        if any(is_ours(base) and name in vars(base) for base in owner.__mro__):
            return parameters(getattr(owner, name), bound=True)
    return None


def members(cls):
    """What adept's own classes give `cls`, without what it inherits from other libraries."""
    found = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        found |= {name: "attribute" for name in assigned_attributes(base) if name not in found}
        for name, member in vars(base).items():
            if OPERATOR.fullmatch(name) and member is not None:
                found[name] = "operator"
            elif not name.startswith("_"):
                found[name] = describe_member(member)
    return found


def describe_member(member):
    if isinstance(member, staticmethod | classmethod):
        return f"def {parameters(member.__func__, bound=isinstance(member, classmethod))}"
    if inspect.isfunction(member):
        return f"def {parameters(member, bound=True)}"
    return "read-only" if isinstance(member, property) and member.fset is None else "attribute"


@functools.cache
def assigned_attributes(cls):
    """The public attributes that the class's source declares, assigns to `self` or registers."""
    names = set(inspect.get_annotations(cls))
    for member in vars(cls).values():
        if inspect.isfunction(member) and member.__code__.co_filename.startswith(SOURCES):
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(member.__code__)))):
                match node:
                    case ast.Attribute(ast.Name("self"), name, ast.Store()):
                        names.add(name)
                    case ast.Call(
                        ast.Attribute(ast.Name("self"), "register_parameter" | "register_buffer"),
                        [ast.Constant(name), *_],
                    ):
                        names.add(name)
    return [name for name in names if not name.startswith("_")]


class Text(str):
    __repr__ = str.__str__


def parameters(function, bound=False):
    listed = list(inspect.signature(function).parameters.values())
    if bound and listed and listed[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        del listed[0]
    plain = [each.replace(annotation=each.empty, default=shown(each.default)) for each in listed]
    return str(inspect.Signature(plain))


def shown(default):
    if inspect.isfunction(default):
        return Text(default.__name__)
    is_opaque = repr(default).startswith("<") and default is not inspect.Parameter.empty
    return Text("...") if is_opaque else default
