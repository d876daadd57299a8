"""A small classifier, trained by hand, for the tests of traffic and memory."""

import adept
import adept.nn.functional as F


class Classifier:
    def __init__(self, device):
        generator = adept.Generator().manual_seed(0)
        shapes = (20, 16), (32, 16), (32,), (5, 32)
        self.parameters = [
            adept.randn(shape, generator=generator).to(device).requires_grad_() for shape in shapes
        ]
        self.tokens = adept.randint(0, 20, (64,), generator=generator).to(device)
        self.labels = adept.randint(0, 5, (64,), generator=generator).to(device)

    def loss(self):
        table, w1, b1, w2 = self.parameters
        hidden = F.linear(F.embedding(self.tokens, table), w1, b1)
        hidden = F.gelu(F.layer_norm(hidden, (32,)))
        return F.cross_entropy(F.linear(hidden, w2), self.labels)

    def step(self):
        loss = self.loss()
        loss.backward()
        with adept.no_grad():
            for parameter in self.parameters:
                parameter -= 0.1 * parameter.grad
                parameter.grad.zero_()
        return loss
