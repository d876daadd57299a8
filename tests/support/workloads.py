"""The speed yardstick. Each workload takes the framework module (adept or torch) and returns
(step, model): step() runs one forward, backward and optimizer update and returns the loss.
Weights and data come from NumPy seeds, so both frameworks must follow the same loss curve."""

import numpy as np

from tests.support.scenarios import make_transformer, noise


def trainer(T, model, inputs, classes, make_optimizer):
    rng = np.random.default_rng(1)
    with T.no_grad():
        for _, p in sorted(model.named_parameters(), key=lambda item: item[0]):
            if p.ndim > 1:
                p.copy_(
                    T.tensor(rng.standard_normal(tuple(p.shape)) / np.sqrt(p.numel() / p.shape[0]))
                )
            else:
                p.copy_(T.tensor(rng.uniform(0.0, 0.5, tuple(p.shape))))
        rows = model(inputs).numel() // classes
    targets = T.tensor(rng.integers(0, classes, rows))
    optimizer = make_optimizer(model.parameters())

    def step():
        optimizer.zero_grad()
        loss = T.nn.functional.cross_entropy(model(inputs).reshape(-1, classes), targets)
        loss.backward()
        optimizer.step()
        return loss.item()

    step.inputs, step.targets = inputs, targets
    return step, model


def tiny_ops(T, length=1000):
    """Bookkeeping alone: 3,000 ops on 16 numbers."""
    x, w = noise(T, 16).requires_grad_(), (noise(T, 16, seed=1) * 0.3).requires_grad_()

    def step():
        y = x
        for _ in range(length):
            y = (y * w + x).tanh()
        loss = y.sum()
        loss.backward()
        return loss.item()

    return step, None


def small_mlp(T, batch=100):
    nn = T.nn
    model = nn.Sequential(
        nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 2)
    )
    return trainer(T, model, noise(T, batch, 2), 2, lambda p: T.optim.SGD(p, lr=0.05, momentum=0.9))


def mlp(T, batch=128):
    nn = T.nn
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    return trainer(T, model, noise(T, batch, 784), 10, lambda p: T.optim.Adam(p, lr=1e-5))


def cnn(T, batch=64):
    nn = T.nn
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 10),
    )
    return trainer(T, model, noise(T, batch, 1, 28, 28), 10, lambda p: T.optim.SGD(p, lr=1e-3))


def transformer(T, batch=16):
    model = make_transformer(T, vocab=256, width=128, heads=4, blocks=2, length=64)
    ids = T.tensor(np.random.default_rng(0).integers(0, 256, (batch, 64)))
    return trainer(T, model, ids, 256, lambda p: T.optim.AdamW(p, lr=1e-4))


WORKLOADS = [tiny_ops, small_mlp, mlp, cnn, transformer]
