"""Freeing a tensor's memory while it keeps its place in the graph."""


class ReleaseMethods:
    __slots__ = ()
