import math

import torch
import torch.nn as nn
from torch.nn import functional as F

from tests.tutorials.course import ids, seeded, show

torch.backends.cuda.matmul.allow_tf32 = False
WORDS, WIDTH, BLOCK = 11, 8, 6


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.c_attn = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.mask = nn.Buffer(torch.tril(torch.ones(BLOCK, BLOCK)).view(1, 1, BLOCK, BLOCK))

    def forward(self, x):
        B, T, C = x.size()
        parts = self.c_attn(self.norm(x)).split(WIDTH, dim=2)
        q, k, v = (part.view(B, T, 2, C // 2).transpose(1, 2) for part in parts)
        att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        att = att.masked_fill(self.mask[:, :, :T, :T] == 0, float("-inf"))
        y = F.softmax(att, dim=-1) @ v + F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + F.gelu(y.transpose(1, 2).contiguous().view(B, T, C))


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.transformer = nn.ModuleDict(
            {"wte": nn.Embedding(WORDS, WIDTH), "h": nn.ModuleList(Attention() for _ in range(2))}
        )
        self.lm_head = nn.Linear(WIDTH, WORDS, bias=False)
        self.transformer.wte.weight = self.lm_head.weight

    def forward(self, idx):
        x = self.transformer.wte(idx)
        for block in self.transformer.h:
            x = block(x)
        return self.lm_head(x)

    @torch.no_grad()
    def generate(self, idx, count):
        for _ in range(count):
            logits = self(idx[:, -BLOCK:])[:, -1, :] / 0.8
            logits[logits < torch.topk(logits, 1)[0][:, [-1]]] = -float("Inf")
            idx = torch.cat((idx, torch.multinomial(F.softmax(logits, dim=-1), 1)), dim=1)
        return idx


model = seeded(GPT())
show(model, list(model.state_dict()), sum(p.numel() for p in model.parameters()))
groups = [
    {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
    {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
]
optimizer = torch.optim.AdamW(groups, lr=1e-2, betas=(0.9, 0.95))
data, losses = torch.tensor(ids(WORDS, 40)), torch.zeros(3)
for step in range(3):
    starts = torch.tensor(ids(len(data) - BLOCK, 4))
    x, y = (torch.stack([data[i + by : i + by + BLOCK] for i in starts]) for by in (0, 1))
    loss = F.cross_entropy(model(x).view(-1, WORDS), y.view(-1), ignore_index=-1)
    optimizer.zero_grad(set_to_none=True)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    losses[step] = loss.item()
show(losses, model.generate(torch.zeros((1, 1), dtype=torch.long), 8)[0].tolist())
