import torch
import torch.backends.cudnn as cudnn
import torch.nn as nn
import torch.optim as optim
import torch.utils.data

from tests.tutorials.course import noise, seeded, show

torch.manual_seed(999)
torch.use_deterministic_algorithms(True)
cudnn.benchmark = False


def weights_init(m):
    if m.__class__.__name__.find("Conv") != -1:
        nn.init.normal_(m.weight.data, 0.0, 0.02)
    elif m.__class__.__name__.find("BatchNorm") != -1:
        nn.init.normal_(m.weight.data, 1.0, 0.02)
        nn.init.constant_(m.bias.data, 0)


netG = nn.Sequential(
    nn.ConvTranspose2d(5, 4, 4, 1, 0, bias=False),
    nn.BatchNorm2d(4),
    nn.ReLU(True),
    nn.ConvTranspose2d(4, 1, 4, 2, 1, bias=False),
    nn.Tanh(),
)
netD = nn.Sequential(
    nn.Conv2d(1, 4, 4, 2, 1, bias=False),
    nn.BatchNorm2d(4),
    nn.LeakyReLU(0.2, inplace=True),
    nn.Conv2d(4, 1, 4, 1, 0, bias=False),
    nn.Sigmoid(),
)
show(seeded(netG.apply(weights_init)), seeded(netD.apply(weights_init)))
criterion = nn.BCELoss()
optimizerD, optimizerG = (optim.Adam(n.parameters(), 2e-4, (0.5, 0.999)) for n in (netD, netG))
for _ in range(3):
    real, fake = torch.tensor(noise(6, 1, 8, 8)), netG(torch.tensor(noise(6, 5, 1, 1)))
    netD.zero_grad()
    label = torch.full((6,), 1.0, dtype=torch.float)
    criterion(netD(real).view(-1), label).backward()
    criterion(netD(fake.detach()).view(-1), label.fill_(0.0)).backward()
    optimizerD.step()
    netG.zero_grad()
    errG = criterion(netD(fake).view(-1), label.fill_(1.0))
    errG.backward()
    optimizerG.step()
    show(errG.item(), netD[1].running_var)

# The gradient penalty of a Wasserstein GAN.
mixed = (0.3 * real + 0.7 * fake.detach()).requires_grad_(True)
scores = netD(mixed)
(slopes,) = torch.autograd.grad(
    outputs=scores, inputs=mixed, grad_outputs=torch.ones_like(scores), create_graph=True
)
((slopes.view(6, -1).norm(2, dim=1) - 1) ** 2).mean().backward()
show(netD[0].weight.grad, torch.are_deterministic_algorithms_enabled())
torch.use_deterministic_algorithms(False)
