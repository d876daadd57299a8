import math

import torch

from tests.tutorials.course import noise, show

w = torch.tensor(noise(5, 3), requires_grad=True)
b = torch.tensor(noise(3), requires_grad=True)
z = torch.matmul(torch.ones(5), w) + b
torch.nn.functional.binary_cross_entropy_with_logits(z, torch.zeros(3)).backward()
show(w.grad, b.grad, z.detach().requires_grad, z.is_leaf)

inp = torch.eye(4, 5, requires_grad=True)
out = (inp + 1).pow(2).t()
for _ in range(2):
    out.backward(torch.ones_like(out), retain_graph=True)
    show(inp.grad)
inp.grad.zero_()

y = b * 2
while y.data.norm() < 1000:
    y = y * 2
show(torch.autograd.grad(y, b, torch.tensor([0.1, 1.0, 0.0001]))[0])
show(torch.autograd.functional.jacobian(lambda x: 2 * x.exp() + 3 * x.sum(), b))


class Legendre(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return 0.5 * (5 * x**3 - 3 * x)

    @staticmethod
    def backward(ctx, grad_output):
        (x,) = ctx.saved_tensors
        return grad_output * 1.5 * (5 * x**2 - 1)


x = torch.linspace(-math.pi, math.pi, 50, device=torch.device("cpu"), dtype=torch.float)
scale, stretch = (torch.full((), start, requires_grad=True) for start in (-1.0, 0.3))
for _ in range(5):
    (scale * Legendre.apply(stretch * x) - torch.sin(x)).pow(2).sum().backward()
    with torch.no_grad():
        scale -= 1e-4 * scale.grad
        stretch -= 1e-4 * stretch.grad
    scale.grad = stretch.grad = None
show(scale.item(), stretch.item(), x.unsqueeze(-1).pow(torch.tensor([1, 2, 3])))
