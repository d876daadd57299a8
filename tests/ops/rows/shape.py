from tests.ops.table import Row, real

ROWS = [
    Row("reshape", lambda T, x: (x.reshape(-1, 2), x.view(6), x.T.reshape(6)), real(2, 3)),
    Row("flatten", lambda T, x: (x.flatten(), x.flatten(1)), real(2, 3, 2)),
    Row("squeeze", lambda T, x: (x.squeeze(), x.squeeze(0), x.unsqueeze(-1)), real(1, 3, 1)),
    Row("permute", lambda T, x: (x.permute(-1, 0, 1), x.transpose(0, -1), x.mT), real(2, 3, 4)),
    Row("expand", lambda T, x: x.expand(2, -1, 3), real(4, 1)),
    Row("stack", lambda T, a, b: T.stack([a, b, a], -1), real(2, 3), real(2, 3)),
    Row("cat", lambda T, a, b: T.cat([a, b, a], 1), real(2, 3), real(2, 1)),
]
