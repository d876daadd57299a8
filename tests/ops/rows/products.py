import math

from tests.ops.table import Row, exactly, integers, real

SHAPES = [
    ((2, 3), (3, 4)),
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 2)),
    ((2, 2, 3), (3,)),
    ((3,), (2, 3, 2)),
    ((2, 1, 2, 3), (3, 3, 2)),
    ((2, 2, 3), (3, 2)),
    ((0, 3), (3, 2)),
    ((2, 3), (2, 2, 3, 4)),
    ((2, 0, 3), (3, 2)),
    ((2, 2, 0), (0, 2)),
]
ROWS = [Row(f"matmul-{a}-{b}", lambda T, a, b: a @ b, real(*a), real(*b)) for a, b in SHAPES]


def add(name, label, *data, smooth=True, **kwargs):
    """A row for `T.name(*data, **kwargs)`."""

    def function(T, *tensors):
        return getattr(T, name)(*tensors, **kwargs)

    ROWS.append(Row(f"{name}-{label}", function, *data, smooth=smooth))


add("matmul", "integers", integers(2, 2, 3), integers(3, 2))
add("mm", "plain", real(2, 3), real(3, 4))
add("bmm", "plain", real(2, 2, 3), real(2, 3, 4))
add("mv", "plain", real(2, 3), real(3))
add("dot", "plain", real(3), real(3))
add("dot", "empty", real(0), real(0))
add("outer", "plain", real(2), real(3))
add("outer", "promoted", real(2), integers(3))
add("trace", "square", real(3, 3))
add("trace", "wide", real(2, 4))
add("trace", "integers", integers(3, 2, dtype="int8"))
add("addmm", "plain", real(4), real(2, 3), real(3, 4))
add("addmm", "scaled", real(2, 1), real(2, 3), real(3, 4), beta=0.5, alpha=-2)
add("addmm", "unused-nan", exactly(math.nan), real(2, 3), real(3, 4), beta=0, smooth=False)
add("baddbmm", "scaled", real(2, 4), real(3, 2, 3), real(3, 3, 4), beta=2, alpha=0.5)
add("tensordot", "default", real(2, 3, 4), real(3, 4, 2))
add("tensordot", "outer", real(2), real(3, 2), dims=0)
add("tensordot", "negative", real(2, 3, 4), real(4, 2, 2), dims=([-1, 0], [0, -2]))
for p in (2, 1, 3, 0.5, math.inf):
    add("cdist", f"{p}", real(2, 1, 3, 2), real(2, 4, 2), p=p)
add("cdist", "many", real(2, 26, 3), real(2, 3, low=3, high=4))
for mode in ("use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"):
    points = exactly([[0, 1], [2, 2]]), exactly([[2, 2], [4, 0]])
    add("cdist", f"same-point-{mode}", *points, compute_mode=mode, smooth=False)

EINSUMS = [
    ("ij,jk->ik", (2, 3), (3, 4)),
    ("bhqd, bhkd -> bhqk", (2, 2, 3, 2), (2, 2, 4, 2)),
    ("kj,jA", (2, 3), (3, 4)),
    ("ji", (2, 3)),
    ("ii", (3, 3)),
    ("iji->ji", (3, 2, 3)),
    ("ij->", (2, 3)),
    ("i,j->ij", (2,), (3,)),
    ("ij,ij->ij", (2, 3), (1, 3)),
    ("ij,jk->i", (2, 3), (1, 4)),
    ("iij,jk->k", (2, 2, 3), (3, 2)),
    ("ii,i->i", (1, 1), (3,)),
    (",i->i", (), (3,)),
    (",->", (), ()),
    ("...ij,...jk->...ik", (2, 1, 2, 3), (3, 3, 2)),
    ("i...,...i", (3, 2), (2, 3)),
    ("...i->i", (2, 2, 3)),
    ("bi,oij,bj->bo", (2, 3), (2, 3, 4), (2, 4)),
    ("ab,cd,bc,da->", (2, 3), (4, 2), (3, 4), (2, 2)),
    ("ij,jk->ik", (2, 0), (0, 3)),
]
for equation, *shapes in EINSUMS:
    ROWS.append(
        Row(
            f"einsum-{equation}-{shapes}",
            lambda T, *operands, equation=equation: T.einsum(equation, *operands),
            *[real(*shape) for shape in shapes],
        )
    )
ROWS += [
    Row("einsum-list", lambda T, a, b: T.einsum("i,i", [a, b]), real(3), real(3)),
    Row("einsum-sublists", lambda T, a: T.einsum(a, [0, ..., 1], a, [1, 2], [2, 0]), real(2, 2)),
    Row("einsum-integers", lambda T, a: T.einsum("ij,kj", a, a), integers(2, 3)),
    Row("einsum-diagonal-squared", lambda T, a: T.einsum("ii->i", a) ** 2, real(3, 3)),
]
