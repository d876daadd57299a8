import math

import torch
import torch.nn as nn
import torch.nn.functional as F

from tests.tutorials.course import ids, noise, seeded, show


class ViT(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.patches, self.embed = nn.Unfold(kernel_size=2, stride=2), nn.Linear(12, width)
        self.token = nn.Parameter(torch.zeros(1, 1, width))
        rates = torch.exp(torch.arange(0, width, 2) * (-math.log(10000.0) / width))
        pe = torch.zeros(5, width)
        pe[:, 0::2] = torch.sin(torch.arange(5).unsqueeze(1) * rates)
        pe[:, 1::2] = torch.cos(torch.arange(5).unsqueeze(1) * rates)
        self.register_buffer("pe", pe, persistent=False)
        layer = nn.TransformerEncoderLayer(width, 2, 16, 0.0, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, num_layers=2)

    def forward(self, images):
        x = self.embed(self.patches(images).transpose(1, 2))
        return self.encoder(torch.cat([self.token.expand(len(x), -1, -1), x], 1) + self.pe)[:, 0]


model = seeded(ViT())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, nesterov=True)
scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=10)
for _ in range(3):
    a, b, c = (model(torch.tensor(noise(4, 3, 4, 4))) for _ in range(3))
    signs = torch.tensor(ids(2, 4)) * 2 - 1
    losses = [
        F.cross_entropy(F.normalize(a) @ F.normalize(b).T / 0.5, torch.arange(4)),
        nn.TripletMarginLoss(margin=0.5)(a, b, c),
        nn.CosineEmbeddingLoss()(a, b, signs),
        nn.MarginRankingLoss(0.1)(a[:, 0], c[:, 0], signs),
        F.pairwise_distance(a, b, keepdim=True).pow(2).mean(),
    ]
    optimizer.zero_grad()
    sum(losses).backward()
    optimizer.step()
    scheduler.step()
    show(*losses, scheduler.get_last_lr()[0])
