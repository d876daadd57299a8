import numpy as np
import pytest

import adept

# `x` is 2 by 3, `i(...)` makes an index, and `ones(...)` a source.
MISTAKES = """
    x[2]; x[0, 0, 0]; x[i([2])]; x[:, i([-4])]; x[x[0] > 0]; x[0.5]; x[i([0, 1]), i([0, 1, 2])]
    x[2] = 1; x[i([0, 2])] = 1; x[0] = ones(2); x[i([0])] = ones(2, 3); x[0] = [1, 2, 3]
    x.long()[0] = float('nan'); x.byte()[0] = 300; x[0].expand(2, 3).add_(1); x.fill_(ones(3))
    x.view(4); x.T.view(6); x.reshape(-1, -1); x.reshape(-2, -3); x[:0].reshape(0, -1)
    x.unflatten(1, (2, 2)); x.flatten(1, 0); x.squeeze(2); x.unsqueeze(3); x.unsqueeze_(3)
    x.permute(0); x.permute(0, 0); x[None].t(); x[None].t_(); x.movedim((0, 1), (0, 0))
    x.expand(3, 3); x.expand(3); x.expand(-1, 2, 3); x.unfold(1, 4, 1); x.unfold(1, 2, 0)
    T.broadcast_tensors(x, ones(2)); T.cat([]); T.cat([x, x.T]); T.cat([x, x[0]]); T.cat([x[0, 0]])
    T.stack([x, x.T]); T.cat([x, 1]); T.vstack([x, ones(2)]); x.split([1, 2]); x.split(0)
    x.split(-1); x.chunk(0); x.tensor_split(0); x[0, 0].unbind(); x.narrow(1, 2, 2)
    x.narrow(1, 4, 0); x.select(0, 2); x.flip(0, 0); x.flip(2); x.roll((1, 1), 0); x.repeat(2)
    x.repeat(1, -1); x.repeat_interleave(-1); x.repeat_interleave(i([1, 2]), 1); x[0].tril()
    x.diagonal(0, 1, 1); x[0].diagonal(); x[None].diag(); x[0].fill_diagonal_(1)
    x.gather(1, i([[3]])); x.gather(1, i([[-1]])); x.gather(1, i([0])); x.gather(1, x)
    x.gather(1, i([[0]] * 3)); x.scatter_(1, i([[0, 3]]), 1); x.scatter_(1, i([[0, 1]]), ones(1, 1))
    x.scatter_(1, i([[0]]), i([[1]])); x.scatter_add_(0, i([[0, 2]]), ones(1, 2))
    x.index_select(0, i([2])); x.index_select(0, i([-1])); x.index_select(0, i([[0]]))
    x.index_add_(0, i([0, 2]), ones(2, 3)); x.index_add_(0, i([0]), ones(2, 3))
    x.index_fill_(0, i([0, 2]), 1); x.index_copy_(0, i([2]), ones(1, 3)); x.take(i([6]))
    x.index_put_((i([2]),), ones(3), accumulate=True); x.take_along_dim(i([0]), 1)
    x.masked_select(x); x.masked_select(ones(2) > 0); x.masked_scatter_(x >= 0, ones(2)); 'a' in x
"""


@pytest.mark.parametrize(
    "code", [c.strip() for c in MISTAKES.strip().replace("\n", ";").split(";")]
)
def test_raises_as_pytorch_does_and_changes_nothing(code, device, torch):
    def variables(T, device):
        return {
            "T": T,
            "x": T.tensor(np.arange(6, dtype="f").reshape(2, 3), device=device),
            "i": lambda values: T.tensor(values, device=device),
            "ones": lambda *shape: T.ones(shape, device=device),
        }

    with pytest.raises((IndexError, RuntimeError, TypeError, ValueError)) as theirs:
        exec(code, variables(torch, "cpu"))
    ours = variables(adept, device)
    with pytest.raises(theirs.type):
        exec(code, ours)
    assert ours["x"].tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    "code, syncs",
    [
        ("x.gather(1, index[None])", 1),
        ("x.index_select(1, index)", 1),
        ("x[:, index]", 1),
        ("x.scatter_add(1, index[None], x[:1, :2].detach())", 1),
        ("(x * 1).index_fill_(1, index, 0)", 1),
        ("x.flip(0).roll(1).repeat(2, 1).repeat_interleave(2, 0).tril().diag().unfold(0, 2, 1)", 0),
    ],
)
def test_the_gpu_waits_only_to_validate_an_index(code, syncs, simulated_gpus):
    x = adept.ones(2, 3, device="cuda:0", requires_grad=True)
    index, traffic = adept.tensor([2, 0], device="cuda:0"), x.device._backend.traffic
    before = traffic.syncs
    eval(code, {"x": x, "index": index}).sum().backward()
    assert traffic.syncs - before == syncs
