from tests.nn.functional.calls import row
from tests.ops.table import real

ROWS = [
    # Constant, because PyTorch fails to differentiate it.
    row("pixel_shuffle-empty", real(0, 4, 1, 2, constant=True), 2),
    row("pixel_shuffle", real(2, 18, 2, 3), 3),
    row("pixel_unshuffle", real(2, 4, 6), 2),
    row("instance_norm", real(2, 3, 4)),
    row("instance_norm-affine", real(2, 3, 2, 2), None, None, real(3), real(3)),
]
