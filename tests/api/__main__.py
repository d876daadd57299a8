"""For a release: promise what the manual shows and what is PyTorch's spelling. Needs PyTorch."""

import inspect
import json
import re
from contextlib import suppress
from pathlib import Path

import torch

import adept
from tests.api import listing, promises

ROOT = Path(adept.__file__).parents[1]
NOT_FOR_USERS = ("architecture.md", "performance.md")
RESULTS = listing.result_types(torch, torch.utils.data._utils.worker.WorkerInfo)


def manual():
    """The code on each page and in each notebook."""
    pages = [page for page in (ROOT / "docs").glob("*.md") if page.name not in NOT_FOR_USERS]
    texts = [page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *pages)]
    texts = [text.partition("\n## The format\n")[0] for text in texts]  # its names are a file's
    for notebook in (ROOT / "notebooks").glob("*.ipynb"):
        cells = json.loads(notebook.read_bytes())["cells"]
        fences = ["```" * (cell["cell_type"] == "code") for cell in cells]
        texts.append("\n".join(f + "".join(c["source"]) + f for c, f in zip(cells, fences)))
    return ["\n".join(re.findall(r"```.*?```|`[^`]*`", text, re.S)) for text in texts]


def pages_that_show(path, pages):
    word = path.rpartition(".")[2].replace("_ipython_extension", "_ext")
    before = "[ `]" if word.startswith("-") else r"[.`%]|import .*\b"
    return [page for page in pages if re.search(rf"(?:{before}){word}(?![\w-])", page)]


def in_torch(path):
    """PyTorch's thing of that name; True for a plain value; None if it has none."""
    owner, _, name = path.rpartition(".")
    if not owner:
        return torch if name == "adept" else RESULTS.get(name)
    holder = in_torch(owner)
    if holder is not None and hasattr(holder, name):
        return getattr(holder, name) or True
    return (inspect.isclass(holder) and name in listing.members(holder, "torch")) or None


def torch_arguments(name, theirs):
    """From its signatures and docstring; for what is written in C++, also from its schemas."""
    makers = [theirs]
    if inspect.isclass(theirs):
        makers += [theirs.__new__, *(base.__init__ for base in theirs.__mro__)]
    found = []
    for each in makers:
        with suppress(TypeError, ValueError):
            found += inspect.signature(each).parameters
    stem = name.rstrip("_")
    for text in (each.__doc__ or "" for each in (theirs, getattr(torch, stem, None))):
        found += re.findall(rf"{stem}_?\((.*)\)", text) + re.findall(r"^ +(\w+) ?[(:]", text, re.M)
    for prefix in ("", "linalg_"):
        schemas = getattr(getattr(torch.ops.aten, prefix + name, None), "_schemas", {}).values()
        found += [re.sub("^self$", "input", a.name) for s in schemas for a in s.arguments]
    return set(re.findall(r"\w+", " ".join(found)))


def narrowed(signature, names, by_position):
    """The arguments with these names; and without names, the first `by_position` and the needed."""
    kept = []
    for at, each in reversed(list(enumerate(signature.parameters.values()))):
        if each.name in names or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            kept.append(each)
            by_position = max(by_position, at * (each.kind <= each.VAR_POSITIONAL))
        elif each.kind == each.KEYWORD_ONLY:
            kept += [each] * (each.default is each.empty)
        elif at < by_position or each.default is each.empty:
            kept.append(each.replace(name=f"_{at}"))
    return signature.replace(parameters=kept[::-1])


def promise(path, signature, pages):
    """The arguments that are promised, as text; None if not even the name is."""
    owner, _, name = path.rpartition(".")
    theirs, pages = in_torch(path), pages_that_show(path, pages)
    # The manual shows our own classes' `with`, `for` and `+` without naming them.
    is_syntax = name.startswith("__") and name != "__eq__" and in_torch(owner) is None
    if theirs is None and not pages and not is_syntax:
        return None
    calls = [call for page in pages for call in re.findall(rf"\b{name}\((.*)\)", page)]
    if signature is None or (theirs is None and not calls and name[0].isupper()):
        return ""
    names = set(re.findall(r"\w+", " ".join(calls)))
    names |= {word for page in pages for word in re.findall(r"(?<=`)\w+(?=[=`])", page)}
    by_position = max(
        (len(re.findall(r"[^,=]+(?:,|$)", c.split("=")[0])) for c in calls), default=0
    )
    if theirs is not None:
        names, by_position = names | torch_arguments(name, theirs), len(signature.parameters)
    return promises.written(narrowed(signature, names, by_position))


def own_members(interface):
    """Without those that a class inherits unchanged from another that is listed."""
    classes = {path: cls for path, cls in listing.things().items() if inspect.isclass(cls)}
    paths = {cls: path for path, cls in classes.items()}
    for path, signature in interface.items():
        owner, _, name = path.rpartition(".")
        bases = classes[owner].__mro__[1:] if owner in classes else ()
        if all(interface.get(f"{paths.get(base)}.{name}", 0) != signature for base in bases):
            yield path, signature


now, pages = listing.interface(), manual()
for problem in promises.broken(promises.read(), now):
    print(f"Needs an upgrade step: {problem}")
found = {path: promise(path, signature, pages) for path, signature in own_members(now)}
promises.write({path: call for path, call in found.items() if call is not None})
