from tests.ops.table import Row, exactly, integers, mask, real


def indices(values):
    return exactly(values, dtype="int64")


def changed(method):
    """A row's function that calls an in-place method on a computed tensor."""
    return lambda T, x, *rest: method(x * 1, *rest)


def written_through_a_long_chain(x, value):
    view = x[:, 1:]
    for _ in range(35):  # so many steps are replaced by one
        view = view.T
    view.mul_(value)
    x.add_(x.flip(1))
    return view, x


ROWS = [
    Row("view_as", lambda T, x, y: (x.view_as(y), x.T.reshape_as(y)), real(2, 3), real(6, 1)),
    Row("flatten-copy", lambda T, x: (x.mT.flatten(1), x.mT.ravel(), T.ravel(x)), real(2, 3, 2)),
    Row("flatten-0d", lambda T, x: (x.flatten(), x.squeeze(0), x.t(), x.movedim(0, -1)), real()),
    Row("flatten-empty", lambda T, x: (x.flatten(1), x.reshape(-1, 2)), real(0, 3, 2)),
    Row("unflatten", lambda T, x: (x.unflatten(1, (2, -1)), x.T.unflatten(0, [3, 2])), real(2, 6)),
    Row(
        "squeeze-some",
        lambda T, x: (x.squeeze((0, 1)), x.squeeze(0, -1), x.squeeze(())),
        real(1, 3, 1),
    ),
    Row("contiguous", lambda T, x: (x.contiguous(), x.t().contiguous().view(6)), real(2, 3)),
    Row(
        "movedim",
        lambda T, x: (x.movedim(0, -1), T.moveaxis(x, (2, 0), (0, 1)), x.swapaxes(0, 2)),
        real(2, 3, 4),
    ),
    Row(
        "broadcast",
        lambda T, a, b: (*T.broadcast_tensors(a, b), b.broadcast_to((2, 3))),
        real(2, 1),
        real(3),
    ),
    Row(
        "expand_as", lambda T, a, b: (a.expand_as(b), a.expand(size=(2, 0))), real(2, 1), real(2, 3)
    ),
    Row(
        "unfold",
        lambda T, x: (x.unfold(1, 3, 2), x.unfold(-1, 2, 2), x.unfold(1, 2, 4), x.unfold(0, 1, 1)),
        real(2, 7),
    ),
    Row("unfold-0d", lambda T, x: x.unfold(0, 1, 1), real()),
    Row("cat-empty", lambda T, e, x: (T.cat([e, x], 1), T.concat([e, e], 1)), real(0), real(2, 3)),
    Row(
        "cat-promotes",
        lambda T, x, i: (T.cat([i, x], axis=-1), T.stack([i, x])),
        real(2),
        integers(2),
    ),
    *[
        Row(
            f"stacks-{len(s)}d",
            lambda T, a, b: [f([a, b]) for f in (T.hstack, T.vstack, T.dstack, T.column_stack)],
            real(*s),
            real(*s),
        )
        for s in [(), (3,), (2, 3), (2, 1, 2)]
    ],
    Row(
        "atleast",
        lambda T, a, b: (T.atleast_1d(a), *T.atleast_2d(a, b), *T.atleast_3d([a, b])),
        real(),
        real(2),
    ),
    Row(
        "split",
        lambda T, x: (*x.split(2, 1), *T.split(x, [1, 0, 4], dim=-1), *x.split(9)),
        real(2, 5),
    ),
    Row("chunk", lambda T, x: (*x.chunk(4, 1), *x.chunk(3)), real(2, 6)),
    Row("split-empty", lambda T, x: (*x.split(2), *x.chunk(3), *x.split(0)), real(0, 2)),
    Row("tensor_split", lambda T, x: (*x.tensor_split(3), *x.tensor_split([1, -1, 9])), real(5)),
    Row("unbind", lambda T, x: (*x.unbind(), *T.unbind(x, -1)), real(2, 3)),
    Row(
        "narrow", lambda T, x: (x.narrow(1, -3, 2), x.narrow(0, 2, 0), x.select(1, -1)), real(2, 4)
    ),
    Row(
        "flip",
        lambda T, x: (
            x.flip(0, -1),
            T.flip(x, dims=[1]),
            x.flip([]),
            x.fliplr(),
            x.flipud(),
            reversed(x),
        ),
        real(2, 3, 2),
    ),
    Row("roll", lambda T, x: (x.roll(2), x.roll(-1, 1), x.roll((1, 4), (0, -1))), real(2, 3)),
    Row(
        "reorder-0d",
        lambda T, x: (x.flip(0), x.roll(1), x.repeat(()), x.repeat(2), x.repeat_interleave(2)),
        real(),
    ),
    Row(
        "reorder-empty",
        lambda T, x: (x.flip(0), x.roll(1, 0), x.repeat(2, 2), x.repeat_interleave(2, 0)),
        real(0, 2),
    ),
    Row(
        "repeat",
        lambda T, x: (x.repeat(2, 1, 3), x.repeat(0, 1), x.tile((2,)), T.tile(x, (2, 1, 1))),
        real(2, 3),
    ),
    Row(
        "repeat_interleave",
        lambda T, x: (x.repeat_interleave(2), x.repeat_interleave(3, dim=0)),
        real(2, 3),
    ),
    Row(
        "repeat_interleave-counts",
        lambda T, x, n: (x.repeat_interleave(n, -1, output_size=3), T.repeat_interleave(n)),
        real(2, 3),
        indices([2, 0, 1]),
    ),
    Row(
        "triangles",
        lambda T, x: (x.tril(), x.tril(-1), x.triu(), T.triu(x, diagonal=2)),
        real(2, 3, 4),
    ),
    Row("triangles-bool", lambda T, m: (m.tril(), m.triu(1)), mask(3, 3)),
    Row("triangles_", changed(lambda x: x.tril_(1).triu_()), real(3, 3)),
    Row(
        "diagonal",
        lambda T, x: (x.diagonal(), x.diagonal(1, 2, 0), x.diagonal(-1, -2, -1), x.diagonal(7)),
        real(2, 3, 4),
    ),
    Row(
        "diag_embed",
        lambda T, x: (x.diag_embed(), x.diag_embed(-1, 2, 0), x.diagflat(1)),
        real(2, 3),
    ),
    Row("diag", lambda T, x: (x.diag(), x.diag(1), x[0].diag(), T.diag(x[0], -1)), real(2, 3)),
    Row("long-chain-write", changed(written_through_a_long_chain), real(2, 4), real(2)),
    Row("diagonal-write", changed(lambda x, v: (x.diagonal(1).mul_(v), x)), real(3, 3), real(2)),
    *[
        Row(f"fill_diagonal-{s}-{w}", changed(lambda x, w=w: x.fill_diagonal_(2, w)), real(*s))
        for s, w in [((2, 3), False), ((7, 2), False), ((7, 2), True), ((2, 2, 2), False)]
    ],
    Row(
        "gather",
        lambda T, x, i: (x.gather(1, i), T.gather(x, -3, i), x.gather(2, i)),
        real(3, 4, 3),
        integers(2, 3, 3, high=3),
    ),
    Row(
        "gather-0d",
        lambda T, x, i: (x.gather(0, i), x.index_select(0, i), x.take(i), x.scatter_add(0, i, x)),
        real(),
        indices(0),
    ),
    Row(
        "gather-empty",
        lambda T, x, i: (x.gather(1, i), x.index_select(0, i.flatten())),
        real(2, 3),
        integers(2, 0),
    ),
    Row(
        "take",
        lambda T, x, i: (x.take(i - 2), x.take_along_dim(i), x.take_along_dim(i, 1)),
        real(2, 3),
        integers(1, 4, high=3),
    ),
    Row(
        "scatter",
        lambda T, x, i, s: (x.scatter(1, i, s), T.scatter(x, -1, i, value=2)),
        real(3, 4),
        indices([[3, 0], [1, 2]]),
        real(2, 2),
    ),
    Row(
        "scatter-larger",
        lambda T, x, i, s: x.scatter(0, i, s),
        real(3, 2),
        indices([[2, 0]]),
        real(2, 3, constant=True),
    ),
    Row(
        "scatter-ints",
        lambda T, x, i: (x.scatter(0, i, 2.5), x.scatter(0, i, 1, reduce="add")),
        integers(4),
        indices([1, 1]),
    ),
    Row(
        "scatter_add",
        lambda T, x, i, s: x.scatter_add(0, i, s),
        real(2, 3),
        integers(4, 3, high=2),
        real(4, 3),
    ),
    Row(
        "scatter_",
        changed(lambda x, i, s: x.scatter_(0, i, s).scatter_add_(0, i, s)),
        real(3),
        indices([2, 0]),
        real(2),
    ),
    Row(
        "index_select",
        lambda T, x, i: (x.index_select(0, i), T.index_select(x, -1, i.int())),
        real(3, 4),
        indices([2, 0, 2]),
    ),
    Row(
        "index_add",
        changed(lambda x, i, s: (x.index_add(1, i, s), x.index_add_(-1, i, s, alpha=2))),
        real(2, 4),
        indices([2, 0, 2]),
        real(2, 3),
    ),
    Row(
        "index_copy",
        lambda T, x, i, s: x.index_copy(1, i, s),
        real(2, 4),
        indices([2, 0]),
        real(2, 2),
    ),
    Row(
        "index_fill",
        lambda T, x, i, v: (x.index_fill(1, i, 3), x.index_fill(0, i, v)),
        real(3, 4),
        indices([2, 0]),
        real(),
    ),
    Row(
        "index_put",
        lambda T, x, i, v: x.index_put((i, i), v),
        real(3, 4),
        indices([-1, 0]),
        real(2),
    ),
    Row(
        "index_put-add",
        lambda T, x, i, v: x.index_put((i,), v, accumulate=True),
        real(3, 2),
        indices([1, 0, 1]),
        real(2),
    ),
    Row("masked_select", lambda T, x, m: x.masked_select(m), real(3, 1), mask(1, 4)),
    Row("masked_select-0d", lambda T, x, m: x.masked_select(m), real(), mask()),
    Row(
        "masked_scatter", lambda T, x, m, s: x.masked_scatter(m, s), real(2, 4), mask(4), real(3, 3)
    ),
    Row(
        "nonzero", lambda T, m: (m.nonzero(), *m.nonzero(as_tuple=True), T.argwhere(m)), mask(3, 4)
    ),
    Row(
        "nonzero-0d",
        lambda T, x: (x.nonzero(), (x * 0).nonzero(), *x.nonzero(as_tuple=True)),
        real(),
    ),
]
ROWS.append(
    Row("gather-squared", lambda T, x, i: x.gather(1, i).square(), real(2, 5), integers(2, 7))
)
