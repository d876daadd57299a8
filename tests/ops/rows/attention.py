from tests.nn.functional.calls import row
from tests.ops.table import exactly, real

ATTEND = "scaled_dot_product_attention"
QKV = (real(2, 2, 3, 4), real(2, 2, 4, 4), real(2, 2, 4, 3))
VISIBLE = exactly([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]], "bool")  # the second sees nothing
ZERO_ROW = exactly([[0, 0], [3, 4]])

ROWS = [
    row(ATTEND, *QKV),
    row(f"{ATTEND}-causal", *QKV, is_causal=True, scale=0.3),
    row(f"{ATTEND}-mask", *QKV, VISIBLE),
    row(f"{ATTEND}-bias", *QKV, real(3, 4)),
    row(f"{ATTEND}-shared", real(1, 4, 3, 4), real(1, 2, 2, 4), real(1, 2, 2, 3), enable_gqa=True),
    row(f"{ATTEND}-unbatched", real(3, 4), real(2, 4), real(2, 3)),
    row(f"{ATTEND}-broadcast", real(2, 2, 3, 4), real(4, 4), real(2, 1, 4, 3), real(2, 1, 4)),
    row("normalize", real(3, 4)),
    row("normalize-p", real(3, 4), p=1, dim=0),
    row("normalize-zero", ZERO_ROW, eps=0.1, smooth=False),
    row("cosine_similarity", real(3, 4), real(3, 4)),
    row("cosine_similarity-broadcast", real(3, 1, 4), real(2, 1), dim=-1),
    row("cosine_similarity-zero", ZERO_ROW, real(2, 2), eps=0.1, smooth=False),
]
