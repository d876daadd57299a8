"""Which results are views, what a write reaches, and what it never does."""

import numpy as np
import pytest

import adept

LAYOUTS = ["x", "x.mT", "x[:, 1:]", "x[..., ::2]", "x[:1].expand(2, 3, 4)", "x.permute(2, 0, 1)"]
RESULTS = """
    y.reshape(-1); y.reshape(*y.shape[:-1], 2, -1); y.flatten(); y.flatten(1); y.flatten(0, 1)
    y.ravel(); y.contiguous(); y.unflatten(0, (1, -1)); y.squeeze(); y.unsqueeze(1); y[0].t()
    y.movedim(0, 2); y.swapaxes(0, 1); y.select(1, 0); y.narrow(0, 1, 1); y.split(1)[1]
    y.chunk(2)[0]; y.unbind(1)[0]; y.tensor_split(2)[0]; y.diagonal(); y[0].diag(); y.expand_as(y)
    y.unfold(1, 2, 1); y.unfold(2, 2, 2); y.flip(0); y.roll(0); y.repeat(1, 1, 1); y.tril()
    y.repeat_interleave(1, 0); y[[0]]; y[True]; y[None, 0]; T.cat([y]); T.stack([y]); y.clone()
    y[T.tensor(1)]; T.atleast_3d(y[0]); T.broadcast_tensors(y[0], y)[0]
"""


def numbered(T, *shape, device="cpu", requires_grad=False):
    array = np.arange(float(np.prod(shape))).reshape(shape)
    return T.tensor(array, device=device, requires_grad=requires_grad)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_views_are_exactly_pytorchs(layout, device, torch):
    def outcome(T, expression, device):
        x = numbered(T, 2, 3, 4, device=device)
        result = eval(expression, {"T": T, "y": eval(layout, {"x": x})})
        before = result.tolist()
        x += 100
        is_view = result.tolist() != before
        return result.tolist(), is_view and result.is_contiguous()

    for expression in RESULTS.strip().replace("\n", ";").split(";"):
        if "2, -1" not in expression or (layout != "x.mT" and "permute" not in layout):
            expected = outcome(torch, expression, "cpu")
            assert outcome(adept, expression, device) == expected, expression


@pytest.mark.parametrize("layout", [*LAYOUTS, "x.unfold(2, 3, 1)", "x.diagonal(0, 1, 2)"])
def test_strides_are_pytorchs(layout, torch):
    ours, theirs = (eval(layout, {"x": numbered(T, 2, 3, 4)}) for T in (adept, torch))
    assert (ours.stride(), ours.stride(-1)) == (theirs.stride(), theirs.stride(-1))


def test_write_through_a_view_that_needs_its_bases_strides(device, torch):
    def run(T, device):
        base = numbered(T, 3, 4, device=device).T.detach()
        first, second = (numbered(T, 2, device=device, requires_grad=True) for _ in range(2))
        base[0, :2] = first
        base.T.view(-1)[[4, 7]] = second
        (base * numbered(T, 4, 3, device=device)).sum().backward()
        return base.tolist(), first.grad.tolist(), second.grad.tolist()

    assert run(adept, device) == run(torch, "cpu")


def test_views_keep_the_old_values_when_their_base_gets_new_data(device):
    x = adept.zeros(2, 2, device=device)
    row, element = x[0], x[0, 1]
    x.data = adept.ones(3, device=device)
    row += 5
    x[0] = 7
    assert (x.tolist(), row.tolist(), element.item()) == ([7, 1, 1], [5, 5], 5)


def test_a_leaf_is_reshaped_in_place_only_under_no_grad(device):
    x = numbered(adept, 2, 3, device=device, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf"):
        x.t_()
    with adept.no_grad():
        assert x.t_().unsqueeze_(0) is x
    (x * x).sum().backward()
    assert x.is_leaf
    assert x.grad.tolist() == [[[0, 6], [2, 8], [4, 10]]]


@pytest.mark.parametrize("written_before", [False, True])
def test_a_write_reaches_no_saved_array_or_copy(written_before):
    x, w = numbered(adept, 4, 2), numbered(adept, 4, 2, requires_grad=True)
    if written_before:  # from then on it is written in place
        x[0, 0] = 0
    takers = [np.array, adept.tensor, adept.clone, lambda y: y.roll(0), lambda y: +y + 0]
    for take in takers:
        for part in (..., 1, (1, 1)):
            taken, loss = take(x[part]), (x[part] * w[part]).sum()
            before = x[part].tolist()
            x[1] += 1
            assert taken.tolist() == before
            assert adept.autograd.grad(loss, w)[0][part].tolist() == before


def test_a_saved_index_is_the_one_that_was_used(device):
    x, index = (
        numbered(adept, 3, device=device, requires_grad=True),
        adept.tensor([0, 0]).to(device),
    )
    index[1] = 1
    loss = x[index].sum() + x.gather(0, index).sum() + x.index_select(0, index).sum()
    index[1] = 2
    loss.backward()
    assert x.grad.tolist() == [3, 3, 0]


def test_gradients_between_writes_stay_as_they_were(device):
    """Each write's derivative edits the gradient in place, which no other reader may notice."""
    w, other = (adept.ones(size, device=device, requires_grad=True) for size in (1, (8, 2)))
    table, hooked, stages = adept.zeros(8, 2, device=device), [], []
    for at in range(8):
        table[at] = w
        if at == 2:
            table = table + other  # its derivative sends one gradient to both
        if at == 4:
            table.register_hook(hooked.append)
        if at == 6:
            stages.append(table)
            table = table.clone()
    found = adept.autograd.grad(table.sum(), [w, other, *stages])
    columns = [gradient[:, 0].tolist() for gradient in (found[1], hooked[0], found[2])]
    assert columns == [[1] * kept + [0] * (8 - kept) for kept in (3, 5, 7)]
    assert found[0].item() == 16


def test_in_and_reversed(device):
    x = numbered(adept, 3, 2, device=device)
    assert (3 in x, 7 in x, x[1] in x) == (True, False, True)
    assert [row.tolist() for row in reversed(x)] == [[4, 5], [2, 3], [0, 1]]


def test_keys_and_values_of_other_types(device):
    x = numbered(adept, 3, device=device)
    assert x[[x.long()[2], np.int64(0)]].tolist() == [2, 0]
    assert x[adept.tensor([1, 0, 1]).byte()].tolist() == [0, 2]
    small = x.byte()
    small[0], small[1] = -1, 2.9
    assert small.tolist() == [255, 2, 2]
