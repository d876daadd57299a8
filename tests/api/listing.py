"""All that adept offers now, promised or not: each dotted name, with how it is called."""

import functools
import inspect
import re

import adept
from adept.comparison.difference import Difference
from adept.tensors.absent import Absent
from adept.utils.data.fetch import WorkerInfo
from adept.viz.notebook import magics

OPERATOR = re.compile(
    r"__([ri]?(add|sub|mul|matmul|truediv|floordiv|mod|pow|and|or|xor|lshift|rshift)"
    r"|neg|pos|abs|invert|eq|ne|lt|le|gt|ge|bool|int|float|index|len|iter|next|reversed|contains"
    r"|[gs]etitem|delitem|call|enter|exit|array|buffer|dlpack|dlpack_device)__"
)


def public_things(path="adept", module=adept):
    names = dir(adept) if module is adept else module.__all__
    for name in sorted(names):
        thing = getattr(module, name)
        yield f"{path}.{name}", thing
        if inspect.ismodule(thing):
            yield from public_things(f"{path}.{name}", thing)


def result_types(library, worker_info):
    """The types that public functions return, but no module names."""
    x = library.eye(2, requires_grad=True)
    samples = {
        "grad_fn": (-x).grad_fn,
        "register_hook": x.register_hook(print),
        "max": x.max(0),
        "aminmax": x.aminmax(),
        "histogram": x.histogram(),
        "slogdet": x.slogdet(),
        "svd": library.linalg.svd(x),
        "load_state_dict": library.nn.Module().load_state_dict({}),
    }
    types = {name: type(sample) for name, sample in samples.items()}
    return {f"result_of_{n}": cls for n, cls in (types | {"get_worker_info": worker_info}).items()}


def things():
    return (
        dict(public_things()) | result_types(adept, WorkerInfo) | {"result_of_compare": Difference}
    )


def interface():
    """Each name's signature; None for what is not called."""
    found = dict.fromkeys(f"%config.{name}" for name in magics.Adept.class_own_traits(config=True))
    found |= dict.fromkeys(f"%backward.{flag}" for flag in magics._VIEW_OPTIONS)
    found |= dict.fromkeys(f"%graph.{f}" for f in magics._VIEW_OPTIONS | magics._FIGURE_OPTIONS)
    for path, thing in things().items():
        found[path] = inspect.signature(thing) if inspect.isfunction(thing) else None
        if inspect.isclass(thing):
            found[path] = constructor(thing)
            found |= {f"{path}.{name}": method(thing, name) for name in members(thing)}
    return found


def constructor(cls):
    # Not inspect.signature(cls), which chooses among these differently in each Python.
    for owner, name in ((type(cls), "__call__"), (cls, "__init__"), (cls, "__new__")):
        if inspect.isfunction(function := getattr(owner, name)):
            return without_self(function)
    return None


def method(cls, name):
    member = inspect.getattr_static(cls, name, None)
    if isinstance(member, staticmethod | classmethod):
        return inspect.signature(getattr(cls, name))
    return without_self(member) if inspect.isfunction(member) and name[0] != "_" else None


def without_self(function):
    return inspect.signature(functools.partial(function, None))


def members(cls, library="adept"):
    """What the library's own classes give `cls`, without what it inherits from others."""
    own = (base for base in cls.__mro__ if base.__module__.partition(".")[0] == library)
    names = {name for base in own for name in declared(base)}
    return {name for name in names if name[0] != "_" or OPERATOR.fullmatch(name)}


@functools.cache
def declared(cls):
    """What the class defines or annotates, and what its methods assign to `self` or register."""
    names = {name for name, member in vars(cls).items() if not isinstance(member, Absent)}
    names.update(inspect.get_annotations(cls))
    for member in map(inspect.unwrap, filter(inspect.isfunction, vars(cls).values())):
        if inspect.isfunction(member) and member.__code__.co_filename.endswith(".py"):
            source = inspect.getsource(member)
            names.update(re.findall(r"\bself\.(\w+)(?=(?:, self\.\w+)*(?::[^=\n]+)? = )", source))
            names.update(re.findall(r"\bself\.register_(?:parameter|buffer)\(\s*\"(\w+)\"", source))
    return names
