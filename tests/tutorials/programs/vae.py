import torch
from torch import nn, optim
from torch.distributions import Independent, Normal
from torch.distributions.kl import kl_divergence
from torch.nn import functional as F

from tests.tutorials.course import noise, seeded, show

encoder, decoder = seeded(nn.Linear(12, 6)), seeded(nn.Linear(3, 12))
optimizer = optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=1e-2)
x = torch.tensor(noise(5, 12)).sigmoid()
for _ in range(3):
    mu, logvar = encoder(x).chunk(2, dim=-1)
    std = torch.exp(0.5 * logvar)
    made = torch.sigmoid(decoder(mu + torch.tensor(noise(5, 3)) * std))
    divergence = -0.5 * torch.sum(1 + logvar - mu.pow(2) - logvar.exp())
    loss = F.binary_cross_entropy(made, x, reduction="sum") + divergence
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    show(loss)

posterior = Independent(Normal(mu, std), 1)
prior = Independent(Normal(torch.zeros_like(mu), torch.ones_like(std)), 1)
show(kl_divergence(posterior, prior), posterior.log_prob(mu), posterior.rsample().shape)
show(F.gumbel_softmax(mu, tau=0.5, hard=True).sum(-1), torch.randn_like(std).shape)
