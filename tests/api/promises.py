"""Comparing the public interface with `public_api.txt`, the list of what must keep working."""

import ast
from pathlib import Path

FILE = Path(__file__).with_name("public_api.txt")
COMMAND = "python -m tests.api"
HEADING = f"# All of these must keep working. To add what is new: {COMMAND}\n"


def read(text):
    """The promises in a list, with those that each class inherits."""
    own = dict(line.split(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return inherited(own) | own


def write(interface):
    """The list for an interface. It leaves out the members that a class only inherits."""
    implied = inherited(interface)
    lines = [f"{name} {text}\n" for name, text in interface.items() if implied.get(name) != text]
    return HEADING + "".join(sorted(lines))


def bases(description):
    return description.partition(" < ")[2].split() if description.startswith("class") else []


def inherited(interface):
    members = {}
    for path, description in interface.items():
        owner, _, name = path.rpartition(".")
        members.setdefault(owner, {})[name] = description
    return {
        f"{path}.{name}": member
        for path, description in interface.items()
        for base in reversed(bases(description))
        for name, member in members.get(base, {}).items()
    }


def broken(promised, interface):
    """A line for each promise that is no longer kept."""
    return [
        f"{name}: was {was}, is {interface.get(name, 'gone')}"
        for name, was in promised.items()
        if name not in interface or not keeps(was, interface[name])
    ]


def keeps(old, new):
    (old_kind, old_call), (new_kind, new_call) = parts(old), parts(new)
    if old_kind != new_kind and (old_kind, new_kind) != ("read-only", "attribute"):
        return False
    if not set(bases(old)) <= set(bases(new)):
        return False
    return not old_call or (bool(new_call) and accepts(Call(old_call), Call(new_call)))


def parts(description):
    kind, _, call = description.partition(" < ")[0].partition(" ")
    return kind, call


class Call:
    """The ways to call a function with this signature."""

    def __init__(self, signature):
        given = ast.parse(f"def f{signature}: ...").body[0].args
        self.positional = [each.arg for each in (*given.posonlyargs, *given.args)]
        self.keywords = {each.arg for each in (*given.args, *given.kwonlyargs)}
        self.more_positional, self.more_keywords = bool(given.vararg), bool(given.kwarg)
        defaults = [None] * (len(self.positional) - len(given.defaults)) + given.defaults
        names = [*self.positional, *(each.arg for each in given.kwonlyargs)]
        self.defaults = {
            name: default and ast.unparse(default)  # None if it is required
            for name, default in zip(names, [*defaults, *given.kw_defaults])
        }


def accepts(old, new):
    """Whether every call that fitted `old` still fits, and means the same."""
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
