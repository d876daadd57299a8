from tests.nn.functional.calls import row, squared
from tests.ops.table import exactly, integers, real

INF, NAN = float("inf"), float("nan")
SIGNAL, IMAGE, VOLUME = real(2, 4, 7), real(2, 4, 6, 5), real(2, 2, 3, 4, 3)
TIES = exactly(
    [[[1, 1, 0, -INF, -INF], [1, 0, 2, -INF, -INF], [NAN, 3, 2, 2, 0], [9, NAN, 0, 1, 0]]]
)

ROWS = [
    row("conv1d", SIGNAL, real(3, 4, 3), real(3), 2, 1),
    row("conv1d-same", SIGNAL, real(3, 4, 3), padding="same", dilation=2),
    row("conv2d", IMAGE, real(3, 4, 3, 2), real(3), padding="valid"),
    row("conv2d-everything", IMAGE, real(6, 2, 3, 2), real(6), (2, 3), (1, 2), (1, 2), 2),
    row("conv2d-depthwise", IMAGE, real(4, 1, 3, 3), padding=1, groups=4),
    row("conv2d-unbatched", real(2, 4, 4), real(3, 2, 2, 2), real(3)),
    row("conv2d-empty", real(0, 2, 4, 4), real(3, 2, 2, 2), real(3)),
    row("conv3d", VOLUME, real(3, 2, 2, 2, 2), real(3), padding=(1, 0, 0)),
    row("conv_transpose1d", SIGNAL, real(4, 3, 3), real(3), 2, 1, 1),
    row("conv_transpose2d", IMAGE, real(4, 3, 3, 2), real(6), (2, 1), (1, 0), (1, 0), 2, (1, 2)),
    row("conv_transpose2d-dilated", real(2, 3, 3), real(2, 1, 2, 2), output_padding=1, dilation=2),
    row("conv_transpose3d", VOLUME, real(2, 1, 2, 2, 2), stride=2),
    row("max_pool1d", SIGNAL, 3, 2, 1),
    row("max_pool2d", IMAGE, 2),
    row("max_pool2d-everything", IMAGE, (3, 2), (2, 1), 1, (1, 2), True, True),
    row("max_pool2d-unbatched", real(2, 4, 4), 3, 1),
    row("max_pool2d-empty", real(0, 2, 4, 4), 2),
    row("max_pool2d-integers", integers(1, 2, 4, 4, low=-5), 2, padding=1),
    row("max_pool2d-ties", TIES, 2, 1, 1, return_indices=True, smooth=False),
    row("max_pool2d-large", real(1, 18, 18), 17, 1, return_indices=True),
    row("max_pool3d", VOLUME, 2, ceil_mode=True),
    row("adaptive_max_pool1d", SIGNAL, 3),
    row("adaptive_max_pool2d", IMAGE, (2, 3)),
    row("adaptive_max_pool2d-indices", IMAGE, (4, None), return_indices=True),
    row("adaptive_max_pool2d-larger", real(2, 2, 3), 4),
    row("avg_pool1d", SIGNAL, 3, 2, 1),
    row("avg_pool2d", IMAGE, 2),
    row("avg_pool2d-overhang", IMAGE, 3, 2, 1, ceil_mode=True),
    row("avg_pool2d-exclude-padding", IMAGE, 3, 2, 1, True, False),
    row("avg_pool2d-divisor", real(2, 4, 5), (2, 3), divisor_override=5),
    row("avg_pool2d-empty", real(0, 2, 4, 4), 2),
    row("avg_pool2d-infinite", exactly([[[INF, 1, 2], [3, 4, 5]]]), 2, 1, 1, smooth=False),
    row("avg_pool3d", VOLUME, 2),
    row("adaptive_avg_pool1d", SIGNAL, 3),
    row("adaptive_avg_pool2d", IMAGE, (4, 7)),
    row("adaptive_avg_pool2d-global", IMAGE, 1),
    row("adaptive_avg_pool3d", VOLUME, (2, None, 1)),
    row("interpolate", IMAGE, scale_factor=2),
    row("interpolate-size", IMAGE, (4, 7)),
    row("interpolate-exact", SIGNAL, 4, mode="nearest-exact"),
    row("interpolate-bytes", integers(1, 1, 2, 3, dtype="uint8"), scale_factor=2),
    row("interpolate-linear", SIGNAL, scale_factor=1.7, mode="linear"),
    row("interpolate-recomputed", SIGNAL, None, 1.7, "linear", recompute_scale_factor=True),
    row("interpolate-bilinear", IMAGE, (9, 3), mode="bilinear"),
    row("interpolate-corners", IMAGE, (9, 1), mode="bilinear", align_corners=True),
    row("interpolate-bicubic", IMAGE, (9, 3), mode="bicubic"),
    row("interpolate-trilinear", VOLUME, scale_factor=(2, 1, 0.7), mode="trilinear"),
    row("interpolate-area", IMAGE, 3, mode="area"),
    row("pad", real(2, 3), (1, 2)),
    row("pad-value", real(2, 3, 4), (1, -2, -1, 2, 0, 1), value=1.5),
    row("pad-0d", real(), ()),
    row("pad-empty", real(0, 2), (1, 1, 1, 0)),
    row("pad-integers", integers(3), (1, 1), value=7),
]
for mode in ("reflect", "replicate", "circular"):
    ROWS += [
        row(f"pad-{mode}", IMAGE, (2, 4, 1, 0), mode),
        row(f"pad-{mode}-cropped", SIGNAL, (-2, 3), mode),
    ]
ROWS += squared(
    ROWS,
    "conv2d-everything",
    "conv_transpose2d",
    "max_pool2d-everything",
    "max_pool2d-unbatched",
    "adaptive_max_pool1d",
    "avg_pool2d-overhang",
    "interpolate-bilinear",
    "pad-value",
    "pad-reflect",
)
