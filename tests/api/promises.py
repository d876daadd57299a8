"""Comparing what adept offers with `public_api.txt`, the list of what must keep working.

A line such as `adept.Tensor: sin cos ()` has an owner, names in it, and the arguments that are
promised for each. One such as `_1` is promised only by its position.
"""

import ast
import re
from inspect import Parameter, Signature
from pathlib import Path

FILE = Path(__file__).with_name("public_api.txt")
HEADING = "# What the last release promised. At a release, `python -m tests.api` writes it anew."


def read():
    lines = re.findall(r"^(\S+): ([^(\n]+)(.*)", FILE.read_text(encoding="utf-8"), re.M)
    return {f"{owner}.{name}": call for owner, names, call in lines for name in names.split()}


def write(promised):
    alike = {}
    for path, call in sorted(promised.items()):
        owner, _, name = path.rpartition(".")
        alike.setdefault((owner, call), []).append(name)
    lines = [f"{owner}: {' '.join(names)} {call}".strip() for (owner, call), names in alike.items()]
    FILE.write_text("\n".join([HEADING, *sorted(lines), ""]), encoding="utf-8")


def broken(promised, interface):
    """A line for each promise that is no longer kept."""
    problems = []
    for path, call in promised.items():
        now = interface.get(path) and written(interface[path])
        if path not in interface or (call and not (now and accepts(call, now))):
            problems.append(f"{path}{call} is now {now or 'gone'}")
    return problems


class Text(str):
    __repr__ = str.__str__


def written(signature):
    def plain(each):
        is_opaque = each.default is not Parameter.empty and repr(each.default).startswith("<")
        return Parameter(each.name, each.kind, default=Text("...") if is_opaque else each.default)

    return str(Signature(list(map(plain, signature.parameters.values()))))


class Call:
    """The ways to call a function with this signature."""

    def __init__(self, signature):
        given = ast.parse(f"def f{signature}: ...").body[0].args
        self.positional = [each.arg for each in (*given.posonlyargs, *given.args)]
        self.keywords = {e.arg for e in (*given.args, *given.kwonlyargs) if e.arg[0] != "_"}
        self.more_positional, self.more_keywords = bool(given.vararg), bool(given.kwarg)
        defaults = [None] * (len(self.positional) - len(given.defaults)) + given.defaults
        names = [*self.positional, *(each.arg for each in given.kwonlyargs)]
        self.defaults = {
            name: default and ast.unparse(default)  # None if it is required
            for name, default in zip(names, [*defaults, *given.kw_defaults])
        }


def accepts(promised, now):
    """Whether every call that was promised still fits, and means the same."""
    old, new = Call(promised), Call(now)
    if len(new.positional) < len(old.positional) or not old.keywords <= new.keywords:
        return False
    if old.more_positional and (not new.more_positional or new.positional[len(old.positional) :]):
        return False
    if old.more_keywords and not new.more_keywords:
        return False
    successors = {name: name for name in old.keywords} | dict(zip(old.positional, new.positional))
    return (
        all(successors[name] == name for name in old.keywords)
        and all(was in (None, new.defaults[successors[name]]) for name, was in old.defaults.items())
        and all(new.defaults[name] for name in new.defaults.keys() - successors.values())
    )
