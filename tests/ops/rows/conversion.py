from tests.ops.table import Row, real

ROWS = [
    Row("clone", lambda T, x: x.clone(), real(3)),
    Row("cast", lambda T, x: (x.float(), x.double(), x.long(), x.bool()), real(3), smooth=False),
    Row("cuts", lambda T, x: x * x.detach() * x.data, real(3), smooth=False),
    Row(
        "rewrap",
        lambda T, x: T.tensor(x * 2, requires_grad=True) * x,
        real(3),
        smooth=False,
        oracle=lambda T, x: (x * 2).detach() * x,
    ),
]
