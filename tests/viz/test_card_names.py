"""What the cards of a model are called."""

import re

import pytest

import adept
from adept import nn, viz

pytestmark = pytest.mark.usefixtures("recording")


def names(root):
    return re.findall(r'data-name="(.*?)"', viz.graph(root).svg())


@pytest.mark.usefixtures("gpu")
def test_an_input_is_not_named_after_a_methods_argument():
    device, dtype, size = "cuda:0", adept.float64, 2
    for use in lambda x: x.to(device), lambda x: x.to(dtype), lambda x: x.tile(size):
        found = names(use(adept.randn(2, requires_grad=True)).sum())
        assert not {"device", "dtype", "size"} & set(found)


def test_an_item_of_a_list_names_a_result_but_a_part_of_a_tensor_does_not():
    x = adept.tensor(2.0, requires_grad=True)
    z, h = adept.ones(2), [None]
    z[0] = x * x
    h[0] = z.exp()
    found = names(h[0].sum())
    assert "h[0]" in found and "z[0]" not in found


def test_a_docked_weight_has_its_whole_name():
    layer = nn.Linear(2, 2)
    layer.weight_ih_l0_reverse = nn.Parameter(adept.ones(2))
    layer.forward = lambda x: x * layer.weight_ih_l0_reverse
    drawn = viz.graph(nn.Sequential(layer, nn.Tanh())(adept.ones(3, 2)).sum()).svg()
    assert ">weight_ih_l0_reverse</text>" in drawn


def rope(t):
    for_cos, for_sin = t.cos() * 2, t.sin() * 3
    return (for_cos + for_sin).tanh().exp().sqrt().log().sin().cos().tanh().exp().sqrt().log()


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, x):
        q, k = self.q(x), self.k(x)
        q, k = rope(q), rope(k)
        return (q @ k).sum()


def test_each_call_of_a_function_is_a_group():
    drawn = viz.graph(Attention()(adept.ones(8, 8))).svg()
    assert "rope() (call 2)" in drawn


def test_a_card_does_not_repeat_its_name_as_an_expression():
    drawn = viz.graph(Attention()(adept.ones(8, 8))).svg()
    assert "q @ k" in drawn and "= q @ k" not in drawn and "= sum(" not in drawn
