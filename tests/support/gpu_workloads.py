"""Models of the size that people bring to a GPU.

Each takes the framework module (adept or torch), a device and a size, and returns
(loss_of_a_batch, model). "thin" has all the layers and time steps of "full", and so its launches,
but few numbers. "small" also has fewer layers.
"""

import itertools

import numpy as np


def seeded(T, model, device):
    """The same weights in both frameworks."""
    rng = np.random.default_rng(1)
    with T.no_grad():
        for _, p in sorted(model.named_parameters(), key=lambda item: item[0]):
            shape = tuple(p.shape)
            if p.ndim > 1:
                p.copy_(
                    T.tensor(
                        rng.standard_normal(shape, "f") / np.sqrt(np.prod(shape[1:]), dtype="f")
                    )
                )
            else:
                p.copy_(T.tensor(rng.uniform(0.0, 0.5, shape).astype("f")))
    return model.to(device)


def classifier(T, model, inputs, rows, classes, device):
    model, inputs = seeded(T, model, device), T.tensor(inputs).to(device)
    targets = T.tensor(np.random.default_rng(2).integers(0, classes, rows)).to(device)
    return lambda: T.nn.functional.cross_entropy(model(inputs).reshape(-1, classes), targets), model


def wide_mlp(T, device, size="full"):
    nn, (batch, width) = T.nn, (8, 16) if size != "full" else (4096, 4096)
    layers = [part for _ in range(4) for part in (nn.Linear(width, width), nn.ReLU())]
    inputs = np.random.default_rng(0).standard_normal((batch, width), "f")
    return classifier(T, nn.Sequential(*layers, nn.Linear(width, 10)), inputs, batch, 10, device)


def resnet18(T, device, size="full"):
    """For 32 x 32 images."""
    nn, (batch, width) = T.nn, (4, 4) if size != "full" else (128, 64)

    def conv(wide, wider, kernel, stride):
        return nn.Sequential(
            nn.Conv2d(wide, wider, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(wider)
        )

    class Block(nn.Module):
        def __init__(self, wide, wider, stride):
            super().__init__()
            self.first, self.second = conv(wide, wider, 3, stride), conv(wider, wider, 3, 1)
            self.skip = nn.Identity() if stride == 1 else conv(wide, wider, 1, stride)

        def forward(self, x):
            return (self.second(self.first(x).relu()) + self.skip(x)).relu()

    widths = [width * n for n in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
    blocks = [Block(a, b, b // a) for a, b in itertools.pairwise(widths)]
    model = nn.Sequential(
        conv(3, width, 3, 1),
        nn.ReLU(),
        *blocks,
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8 * width, 10),
    )
    inputs = np.random.default_rng(0).standard_normal((batch, 3, 32, 32), "f")
    return classifier(T, model, inputs, batch, 10, device)


def gpt(T, device, size="full", dropout=0.0):
    """GPT-2 small: 124 million parameters, 8 sequences of 512 tokens."""
    nn, F = T.nn, T.nn.functional
    batch, length, vocab, width, heads, depth = {
        "full": (8, 512, 50257, 768, 12, 12),
        "thin": (2, 8, 50, 16, 2, 12),
        "small": (2, 8, 50, 16, 2, 2),
    }[size]

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.ln1, self.qkv, self.proj = (
                nn.LayerNorm(width),
                nn.Linear(width, 3 * width),
                nn.Linear(width, width),
            )
            self.ln2, self.drop = nn.LayerNorm(width), nn.Dropout(dropout)
            self.mlp = nn.Sequential(
                nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            )

        def forward(self, x):
            q, k, v = (
                p.view(batch, length, heads, -1).transpose(1, 2)
                for p in self.qkv(self.ln1(x)).split(width, dim=2)
            )
            mixed = F.scaled_dot_product_attention(q, k, v, dropout_p=dropout, is_causal=True)
            x = x + self.drop(
                self.proj(mixed.transpose(1, 2).contiguous().view(batch, length, width))
            )
            return x + self.drop(self.mlp(self.ln2(x)))

    class GPT(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens, self.positions = (
                nn.Embedding(vocab, width),
                nn.Parameter(T.zeros(length, width)),
            )
            self.blocks, self.ln = (
                nn.Sequential(*[Block() for _ in range(depth)]),
                nn.LayerNorm(width),
            )

        def forward(self, ids):
            return F.linear(
                self.ln(self.blocks(self.tokens(ids) + self.positions)), self.tokens.weight
            )

    ids = np.random.default_rng(0).integers(0, vocab, (batch, length))
    return classifier(T, GPT(), ids, batch * length, vocab, device)


def gpt_with_dropout(T, device, size="full"):
    return gpt(T, device, size, dropout=0.1)


def lstm(T, device, size="full"):
    sizes = {"full": (64, 100, 10_000, 512), "thin": (2, 100, 20, 8), "small": (2, 5, 20, 8)}
    nn, (batch, length, vocab, width) = T.nn, sizes[size]

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens, self.head = nn.Embedding(vocab, width), nn.Linear(width, vocab)
            self.rnn = nn.LSTM(width, width, 2, batch_first=True)

        def forward(self, ids):
            return self.head(self.rnn(self.tokens(ids))[0])

    ids = np.random.default_rng(0).integers(0, vocab, (batch, length))
    return classifier(T, Model(), ids, batch * length, vocab, device)


GPU_WORKLOADS = [wide_mlp, resnet18, gpt, gpt_with_dropout, lstm]


def training_step(T, workload, device, size="full"):
    """A function that takes one step of AdamW and returns the loss, and the model."""
    loss_of_a_batch, model = workload(T, device, size)
    optimizer = T.optim.AdamW(model.parameters())

    def step():
        optimizer.zero_grad()
        loss = loss_of_a_batch()
        loss.backward()
        optimizer.step()
        return loss

    return step, model
