"""Ordinary models of many kinds. Each function runs one forward, and returns the loss."""

import itertools
import math

import adept
from adept import nn
from adept.nn import functional as F
from tests.support import scenarios


def transformer():
    return scenarios.transformer(adept, 6)[0]


def deep_transformer():
    return scenarios.transformer(adept, 24)[0]


def gpt():
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv, self.proj, self.drop = nn.Linear(32, 96), nn.Linear(32, 32), nn.Dropout(0.1)

        def forward(self, x):
            batch, length, width = x.shape
            q, k, v = self.qkv(x).split(width, dim=2)
            k = k.view(batch, length, 4, 8).transpose(1, 2)
            q = q.view(batch, length, 4, 8).transpose(1, 2)
            v = v.view(batch, length, 4, 8).transpose(1, 2)
            att = q @ k.transpose(-2, -1) / math.sqrt(8)
            att = att.masked_fill(adept.ones(length, length).tril() == 0, -math.inf)
            att = self.drop(F.softmax(att, dim=-1))
            y = (att @ v).transpose(1, 2).contiguous().view(batch, length, width)
            return self.proj(y)

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.ln1, self.attn, self.ln2 = nn.LayerNorm(32), Attention(), nn.LayerNorm(32)
            self.mlp = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32))

        def forward(self, x):
            x = x + self.attn(self.ln1(x))
            return x + self.mlp(self.ln2(x))

    class GPT(nn.Module):
        def __init__(self):
            super().__init__()
            self.tok, self.pos = nn.Embedding(50, 32), nn.Embedding(8, 32)
            self.blocks = nn.ModuleList(Block() for _ in range(3))
            self.ln_f, self.head = nn.LayerNorm(32), nn.Linear(32, 50, bias=False)
            self.head.weight = self.tok.weight

        def forward(self, ids):
            x = self.tok(ids) + self.pos(adept.arange(ids.shape[1]))
            for block in self.blocks:
                x = block(x)
            return self.head(self.ln_f(x))

    ids = adept.randint(0, 50, (4, 9))
    return F.cross_entropy(GPT()(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())


def resnet():
    class BasicBlock(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            stride = outputs // inputs
            self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
            self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
            self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
            self.downsample = nn.Identity()
            if stride > 1:
                self.downsample = nn.Sequential(
                    nn.Conv2d(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)
                )

        def forward(self, x):
            out = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
            out += self.downsample(x)
            return F.relu(out)

    class ResNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1, self.bn1 = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4)
            for at, (inputs, outputs) in enumerate([(4, 4), (4, 8), (8, 16), (16, 32)], 1):
                blocks = nn.Sequential(BasicBlock(inputs, outputs), BasicBlock(outputs, outputs))
                setattr(self, f"layer{at}", blocks)
            self.pool, self.fc = nn.AdaptiveAvgPool2d(1), nn.Linear(32, 10)

        def forward(self, x):
            x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 2)
            x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
            return self.fc(self.pool(x).flatten(1))

    images, labels = adept.randn(2, 3, 32, 32), adept.tensor([1, 7])
    return F.cross_entropy(ResNet()(images), labels)


def vgg():
    layers = []
    for at in range(10):
        layers += [nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU()]
        layers += [nn.MaxPool2d(2)] * (at % 3 == 2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 2))(adept.randn(2, 4, 16, 16)).sum()


def unet():
    def double(inputs, outputs):
        first, second = (nn.Conv2d(each, outputs, 3, padding=1) for each in (inputs, outputs))
        norms = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        return nn.Sequential(first, norms[0], nn.ReLU(), second, norms[1], nn.ReLU())

    class UNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.downs = nn.ModuleList(double(2, 2) for _ in range(4))
            self.ups = nn.ModuleList(nn.ConvTranspose2d(2, 2, 2, 2) for _ in range(4))
            self.merges = nn.ModuleList(double(4, 2) for _ in range(4))
            self.bottom, self.out = double(2, 2), nn.Conv2d(2, 1, 1)

        def forward(self, x):
            skips = []
            for down in self.downs:
                skips.append(down(x))
                x = F.max_pool2d(skips[-1], 2)
            x = self.bottom(x)
            for up, merge in zip(self.ups, self.merges):
                x = merge(adept.cat([up(x), skips.pop()], dim=1))
            return self.out(x)

    images = adept.randn(2, 2, 32, 32)
    return F.binary_cross_entropy_with_logits(UNet()(images), adept.rand(2, 1, 32, 32))


def inception_and_dense():
    class Inception(nn.Module):
        def __init__(self):
            super().__init__()
            self.branches = nn.ModuleList(
                nn.Sequential(nn.Conv2d(5, 1, size, padding="same"), nn.ReLU())
                for size in (1, 3, 5, 7, 9)
            )

        def forward(self, x):
            return adept.cat([branch(x) for branch in self.branches], 1)

    class Dense(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Conv2d(5 + at, 1, 1) for at in range(12))

        def forward(self, x):
            features = [x]
            for layer in self.layers:
                features.append(layer(adept.cat(features, 1)).relu())
            return adept.cat(features, 1)

    return nn.Sequential(Inception(), Dense())(adept.randn(2, 5, 9, 9)).mean()


def encoder_decoder():
    model = nn.Transformer(16, 2, 2, 2, 32, batch_first=True)
    source, target = adept.randn(2, 5, 16), adept.randn(2, 4, 16)
    mask = nn.Transformer.generate_square_subsequent_mask(4)
    return F.mse_loss(model(source, target, tgt_mask=mask), target)


def seq2seq():
    class Translator(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.encoder = nn.Embedding(20, 8), nn.GRU(8, 8, batch_first=True)
            self.cell, self.out = nn.LSTMCell(16, 8), nn.Linear(8, 20)

        def forward(self, source, target):
            memory, last = self.encoder(self.embed(source))
            h, c, scores = last[0], adept.zeros_like(last[0]), []
            for t in range(target.shape[1]):
                weights = (memory @ h.unsqueeze(2)).softmax(1)
                context = (weights * memory).sum(1)
                h, c = self.cell(adept.cat([self.embed(target[:, t]), context], 1), (h, c))
                scores.append(self.out(h))
            return adept.stack(scores, 2)

    source, target = adept.randint(0, 20, (2, 2, 5))
    return F.cross_entropy(Translator()(source, target), target)


def lstm():
    outputs, _ = nn.LSTM(3, 4, 2, bidirectional=True)(adept.randn(6, 2, 3))
    return nn.Linear(8, 1)(outputs[-1]).mean()


def recurrent():
    i2h, h2h, xs = nn.Linear(3, 4), nn.Linear(4, 4), adept.randn(50, 2, 3)
    h, loss = adept.zeros(2, 4), 0
    for t in range(50):
        h = adept.tanh(i2h(xs[t]) + h2h(h))
        if t >= 10:
            loss = loss + h.square().mean()
    return loss


def gan():
    def stack(*sizes):
        pairs = itertools.pairwise(sizes)
        return nn.Sequential(*(x for a, b in pairs for x in (nn.Linear(a, b), nn.LeakyReLU())))

    G, D = stack(4, 8, 8, 6), stack(6, 8, 8, 1)
    real, z = adept.randn(5, 6), adept.randn(5, 4)
    fake = G(z)
    on_real = F.binary_cross_entropy_with_logits(D(real), adept.ones(5, 1))
    on_fake = F.binary_cross_entropy_with_logits(D(fake.detach()), adept.zeros(5, 1))
    return (on_real + on_fake) / 2


def vae():
    encoder, decoder = nn.Linear(6, 4), nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 6))
    x = adept.rand(5, 6)
    mu, log_var = encoder(x).chunk(2, dim=1)
    z = mu + adept.randn_like(mu) * (0.5 * log_var).exp()
    divergence = -0.5 * (1 + log_var - mu**2 - log_var.exp()).sum()
    return F.binary_cross_entropy(decoder(z).sigmoid(), x, reduction="sum") + divergence


def by_hand():
    """A network with batch norm and cross-entropy written out."""
    C, W1, W2 = (adept.randn(*size, requires_grad=True) for size in ((9, 4), (12, 8), (8, 9)))
    b1, gain, shift, b2 = (adept.randn(size, requires_grad=True) for size in (8, 8, 8, 9))
    X, Y = adept.randint(0, 9, (6, 3)), adept.randint(0, 9, (6,))
    before = C[X].view(6, -1) @ W1 + b1
    centred = before - before.sum(0, keepdim=True) / 6
    variance = (centred**2).sum(0, keepdim=True) / 5
    h = (gain * centred * (variance + 1e-5) ** -0.5 + shift).tanh()
    logits = h @ W2 + b2
    counts = (logits - logits.max(1, keepdim=True).values).exp()
    probs = counts * counts.sum(1, keepdim=True) ** -1
    return -probs.log()[range(6), Y].mean()


def two_layers():
    x, y = adept.randn(4, 3), adept.randn(4, 2)
    W1, W2 = adept.randn(3, 5, requires_grad=True), adept.randn(5, 2, requires_grad=True)
    b1, b2 = adept.zeros(5, requires_grad=True), adept.zeros(2, requires_grad=True)
    h = (x @ W1 + b1).relu()
    return ((h @ W2 + b2 - y) ** 2).mean()


def neuron():
    return scenarios.neuron(adept)[0]


def scalars():
    return scenarios.scalar_mlp(adept)[0]


def plain_recurrent():
    return scenarios.recurrent(adept, 30)[0]


def many_leaves():
    return adept.cat([adept.ones(2, requires_grad=True) for _ in range(130)]).sum()


MODELS = [
    *(transformer, deep_transformer, gpt, resnet, vgg, unet, inception_and_dense),
    *(encoder_decoder, seq2seq, lstm, recurrent, gan, vae),
    *(by_hand, two_layers, neuron, scalars, plain_recurrent, many_leaves),
]
