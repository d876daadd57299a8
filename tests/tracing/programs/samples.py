"""Functions that change a tensor without giving it a history."""

import copy

import adept


def through_data(x):
    y = x * 2
    y.data.mul_(x.data)
    return y + 1


def without_effect_on_the_example(x):
    y = x * 2
    y.data.clamp_(-5, 5)
    return y + 1


def one_element_through_detach(x):
    y = x * 2
    y.detach()[0] = x[1].detach()
    return y


def between_other_writes(x):
    y = x * 2
    y[0] = 1.0
    y.data[1] = x.data[0]
    y[2] = 3.0
    return y * y


def under_no_grad(x):
    y = x * 2
    before = y + 1
    with adept.no_grad():
        y += x
    return y * before


def into_a_constant(x):
    table = adept.zeros(3)
    table.data[1:] = x.data[:2]
    return table + 1


def into_a_parameter(x):
    weight = adept.zeros(3, requires_grad=True)
    with adept.no_grad():
        weight.copy_(x * 3)
    return weight * 2


def seen_by_an_earlier_detach(x):
    y = x * 2
    cut = y.detach()
    y.add_(x)
    return cut + 1


def new_data(x):
    y = adept.ones(3) * 2
    y.data = x.data * 3
    return y + 1


def copied(x):
    return copy.deepcopy(x.detach()) + 1


def own_gradient(x):
    x = x.detach().requires_grad_()
    (slope,) = adept.autograd.grad(adept.nn.functional.gelu(x).sum(), x)
    x.sin().sum().backward()
    return slope + x.grad


FOLLOWED = [
    through_data, without_effect_on_the_example, one_element_through_detach, between_other_writes,
    under_no_grad, into_a_constant, into_a_parameter, seen_by_an_earlier_detach, new_data, copied,
    own_gradient,
]  # fmt: skip


def a_slice_read_after_a_write(x):
    y = x * 2
    part = y.detach()[1:]
    y.mul_(3)
    return part + 1


def stepped(x):
    weight = adept.ones(3, requires_grad=True)
    (weight * x).sum().backward()
    adept.optim.SGD([weight], lr=0.1).step()
    return weight * 2


def gradients_added_up(x):
    weight = adept.ones(3, requires_grad=True)
    (weight * x).sum().backward()
    (weight * x).sum().backward()
    return weight.grad * 2


def a_slice_changed_in_place(x):
    y = x * 2
    y[0] = 1.0
    with adept.no_grad():
        y[1:].mul_(3)
    return y + 1


REFUSED_OR_FOLLOWED = [
    a_slice_read_after_a_write, stepped, gradients_added_up, a_slice_changed_in_place,
]  # fmt: skip
