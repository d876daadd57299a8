import torch
import torch.nn as nn
import torch.nn.functional as F

from tests.tutorials.course import noise, seeded, show


def gram(x):
    a, b, c, d = x.size()
    features = x.view(a * b, c * d)
    return torch.mm(features, features.t()).div(a * b * c * d)


features = seeded(nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Conv2d(4, 4, 3))).eval()
features.requires_grad_(False)
image, style = torch.tensor(noise(1, 3, 8, 8)).sigmoid(), torch.tensor(noise(1, 3, 8, 8))
target = gram(features[:2](style)).detach()
optimizer = torch.optim.LBFGS([image.requires_grad_(True)], max_iter=3)


def closure():
    with torch.no_grad():
        image.clamp_(0, 1)
    optimizer.zero_grad()
    loss = 1e3 * F.mse_loss(gram(features[:2](image)), target)
    loss.backward()
    return loss


show(optimizer.step(closure), image)
