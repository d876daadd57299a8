from typing import ClassVar

import pytest

from adept.graph.fields import fields_of
from adept.graph.op import Op


def test_an_op_takes_its_fields_whichever_class_is_used_first():
    class Base(Op):
        dim: int
        keep: bool = False
        shared: ClassVar[int] = 3

    class Same(Base):
        pass

    class More(Base):
        eps: float = 0.5

    assert vars(More(1, eps=2.0)) == {"dim": 1, "keep": False, "eps": 2.0}
    assert vars(Same(2, True)) == vars(Base(dim=2, keep=True)) == {"dim": 2, "keep": True}
    assert [each.name for each in fields_of(More)] == ["dim", "keep", "eps"]
    with pytest.raises(TypeError, match="dim"):
        Base()
