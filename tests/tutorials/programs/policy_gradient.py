import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import MultivariateNormal
from torch.distributions.categorical import Categorical
from torch.distributions.normal import Normal

from tests.tutorials.course import ids, noise, seeded, show

policy = seeded(nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)))
optimizer = torch.optim.Adam(policy.parameters(), lr=1e-2, eps=1e-5)
log_probs = []
for action in ids(2, 5):
    m = Categorical(F.softmax(policy(torch.from_numpy(noise(4)).float().unsqueeze(0)), dim=1))
    show(m.sample().item() in (0, 1))
    log_probs.append(m.log_prob(torch.tensor([action])))
returns = torch.tensor([4.9, 3.9, 3.0, 2.0, 1.0])
returns = (returns - returns.mean()) / (returns.std() + np.finfo(np.float32).eps.item())
torch.cat([-log_prob * R for log_prob, R in zip(log_probs, returns)]).sum().backward()
optimizer.step()

# PPO, with continuous actions.
states, actions = torch.Tensor(noise(5, 4)), torch.Tensor(noise(5, 2))
log_std = nn.Parameter(torch.zeros(1, 2))
mean = policy(states)
for probs in (
    Normal(mean, torch.exp(log_std.expand_as(mean))),
    MultivariateNormal(mean, torch.diag_embed(log_std.exp() * 0.5)),
):
    ratio = (probs.log_prob(actions).reshape(5, -1).sum(1) + 2).exp()
    loss = torch.max(-returns * ratio, -returns * torch.clamp(ratio, 0.8, 1.2)).mean()
    show(*torch.autograd.grad(loss - 0.01 * probs.entropy().mean(), [mean, log_std]))
    show(probs.sample().shape, probs.mean, probs.stddev)
