import adept
from adept import nn


def network(device="cpu", depth=2, width=4):
    adept.manual_seed(0)
    hidden = [layer for _ in range(depth - 1) for layer in (nn.Linear(width, width), nn.Tanh())]
    return nn.Sequential(*hidden, nn.Linear(width, 1)).to(device)


def batch(model, rows=8):
    first = next(model.parameters())
    return adept.randn(rows, first.shape[1]).to(first.device, first.dtype)


def by_hand(model, lr=0.1):
    with adept.no_grad():
        for parameter in model.parameters():
            parameter -= lr * parameter.grad
            parameter.grad = None


def train(model, count, update=by_hand, spoil=None):
    """`spoil` maps an iteration to a function of the loss and the output. Returns the losses."""
    losses = []
    for iteration in range(count):
        out = model(batch(model))
        loss = (out - 1).square().mean()
        if spoil and iteration in spoil:
            loss = spoil[iteration](loss, out)
        loss.backward()
        update(model)
        losses.append(loss.detach())
    return losses


def nan_gradient(loss, out):
    return loss + (out * 0).sqrt().sum()


def infinite_loss(loss, out):
    return loss + float("inf")
