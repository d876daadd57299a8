"""Named regions of a computation: `adept.scope` blocks and module calls."""

from __future__ import annotations


class Place:
    """The position of a module, parameter or buffer in a tree of modules."""

    __slots__ = ("kind", "name", "owner", "parent")

    def __init__(
        self, kind: str = "", parent: Place | None = None, name: str = "", owner: str = ""
    ) -> None:
        self.kind = kind  # a module's class name
        self.parent = parent
        self.name = name
        self.owner = owner  # in a pass with several models, the variable that held the outermost

    @property
    def title(self) -> str:
        return ".".join(filter(None, (self.owner, self.path)))

    @property
    def path(self) -> str:
        """Such as "blocks.0.attn"; empty for the outermost module."""
        names, place = [], self
        while place.parent is not None:
            names.append(place.name)
            place = place.parent
        return ".".join(reversed(names))


class Scope:
    """One entry into a region. Entering it again makes another Scope with the same path."""

    __slots__ = ("is_recurrent", "label", "parent")

    def __init__(self, parent: Scope | None, label: str | Place) -> None:
        self.parent = parent
        self.label = label
        self.is_recurrent = False  # in an RNN, GRU or LSTM, whose products follow their own setting

    @property
    def path(self) -> str:
        """Blocks join with "/". A module's dotted path already names the modules around it."""
        parts: list[str] = []
        scope: Scope | None = self
        in_module = False
        while scope is not None:
            if isinstance(scope.label, str):
                parts.append(scope.label)
                in_module = False
            elif not in_module and scope.label.path:
                parts.append(scope.label.path)
                in_module = True
            scope = scope.parent
        return "/".join(part for part in reversed(parts) if part)


ROOT_SCOPE = Scope(None, "")
# The label of a reentrant checkpoint that backward will never enter.
CUT_OFF_CHECKPOINT = "reentrant checkpoint"
