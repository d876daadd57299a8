"""Writes the list of PyTorch's public names that adept lacks, which its AttributeErrors consult."""

import inspect
import pkgutil
import textwrap
from pathlib import Path

import adept
from adept.tensors.grad_fn import GradFn
from tests.api.listing import members, public_things

FILE = Path(adept.__file__).with_name("compat") / "pytorch_names.txt"


def public_names(theirs):
    """Without what a module only imports, such as `math` and `Optional`."""
    names = {each.name for each in pkgutil.iter_modules(getattr(theirs, "__path__", ()))}
    for name in dir(theirs):
        member = inspect.getattr_static(theirs, name, None)
        home = member.__name__ if inspect.ismodule(member) else getattr(member, "__module__", None)
        if (home or "torch").startswith("torch") and member is not None:
            names.add(name)
    return {name for name in names if not name.startswith("_")}


def lacking():
    import torch

    odd = type(torch.FloatTensor), type(torch.nn.attention.SDPBackend)
    classes = {GradFn: ("torch.autograd.graph.Node", torch.autograd.graph.Node)}
    for path, ours in [("adept", adept), *public_things()]:
        name = path.replace("adept", "torch", 1)
        try:
            theirs = pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            continue
        if inspect.ismodule(ours):
            yield name, {each for each in public_names(theirs) if not hasattr(ours, each)}
        elif inspect.isclass(ours) and inspect.isclass(theirs) and type(theirs) not in odd:
            classes.setdefault(ours, (name, theirs))
    for ours, (name, theirs) in classes.items():
        inherited = [
            each for base in ours.__mro__[1:] if base in classes for each in dir(classes[base][1])
        ]
        names = set(dir(theirs)).difference(dir(ours), members(ours), inherited)
        names -= {"clone", "cls_to_become"}  # the plumbing of no_grad and of lazy tensors
        yield name, {each for each in names if not each.startswith("_")}


if __name__ == "__main__":
    lines = [
        f"{owner} {line}\n"
        for owner, names in sorted(lacking())
        for line in textwrap.wrap(" ".join(sorted(names)), 99 - len(owner), break_long_words=False)
    ]
    FILE.write_text("".join(lines))
