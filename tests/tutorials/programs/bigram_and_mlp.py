import numpy as np
import torch
import torch.nn.functional as F

from tests.tutorials.course import ids, noise, show

xs, ys = torch.tensor(ids(7, 12, 3)), torch.tensor(ids(7, 12))
N = torch.zeros((7, 7), dtype=torch.int32)
for a, b in zip(xs[:, 0].tolist(), ys.tolist()):
    N[a, b] += 1
P = (N + 1).float()
P /= P.sum(1, keepdims=True)
show(P, F.one_hot(ys, num_classes=7).float() @ P)

# Backward by hand, checked against autograd's.
C, W = torch.tensor(noise(7, 2), requires_grad=True), torch.tensor(noise(6, 7), requires_grad=True)
emb = C[xs]
logits = torch.tanh(emb.view(emb.shape[0], -1)) @ W
counts = (logits - logits.max(1, keepdim=True).values).exp()
logprobs = (counts * counts.sum(1, keepdims=True) ** -1).log()
loss = -logprobs[range(12), ys].mean()
for each in (emb, logits, logprobs):
    each.retain_grad()
loss.backward()
dlogits = F.softmax(logits, 1).detach()
dlogits[range(12), ys] -= 1
dC = torch.zeros_like(C)
for row, column in np.ndindex(*xs.shape):
    dC[xs[row, column]] += emb.grad[row, column]
show(torch.allclose(dlogits / 12, logits.grad, atol=1e-6), dC, C.grad)
show(*torch.histogram(logits.detach(), 5, density=True))
show((W.grad.std() / W.data.std()).log10().item(), logits.quantile(torch.tensor([0.1, 0.5])))
show(torch.cov(C.T), torch.linalg.svd(C - C.mean(0), full_matrices=False).S)
