from tests.nn.functional.calls import row
from tests.ops.table import exactly, real

SIGNS = exactly([1, -1, -1, 1], constant=True)

ROWS = [
    row("unfold", real(1, 2, 3, 4), 2),
    row("unfold-unbatched", real(2, 4, 3), (2, 1), 2, 1, 2),
    row("fold", real(1, 8, 6), (3, 4), 2),
    row("fold-unbatched", real(4, 4), 2, 2, padding=1, stride=2),
    row("local_response_norm", real(2, 4, 2), 3, 0.5),
    row("pairwise_distance", real(4, 3), real(4, 3)),
    row("margin_ranking_loss", real(4), real(4), SIGNS, 0.5),
    row("triplet_margin_loss", real(4, 3), real(4, 3), real(4, 3), reduction="none"),
    row("cosine_embedding_loss", real(4, 3), real(4, 3), SIGNS),
    row("cosine_embedding_loss-one", real(3), real(3), exactly(1, constant=True)),
]
