from collections import OrderedDict

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.optim import lr_scheduler

from tests.tutorials.course import ids, noise, seeded, show

layers = OrderedDict(
    conv=nn.Conv2d(3, 4, 3, padding=1, bias=False),
    bn=nn.BatchNorm2d(4),
    relu=nn.ReLU(inplace=True),
    lrn=nn.LocalResponseNorm(3),
    pool=nn.AdaptiveAvgPool2d((1, 1)),
    flatten=nn.Flatten(),
    fc=nn.Linear(4, 10),
)
model = seeded(nn.Sequential(layers))
for param in model.parameters():
    param.requires_grad = False
model.fc = seeded(nn.Linear(model.fc.in_features, 2))
optimizer = torch.optim.SGD(filter(lambda p: p.requires_grad, model.parameters()), 0.1, 0.9)
scheduler = lr_scheduler.StepLR(optimizer, step_size=1, gamma=0.1)
inputs, labels = torch.tensor(noise(6, 3, 5, 5)), torch.tensor(ids(2, 6))
for phase in ["train", "val"] * 2:
    model.train(phase == "train")
    optimizer.zero_grad()
    with torch.set_grad_enabled(phase == "train"):
        outputs = model(inputs)
        _, preds = torch.max(outputs, 1)
        loss = F.cross_entropy(outputs, labels)
        if phase == "train":
            loss.backward()
            optimizer.step()
            scheduler.step()
    show(loss, f"{(0 + torch.sum(preds == labels.data)).double() / 6:.4f}")
show([name for name, m in model.named_modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)])

# An adversarial example, and where the class was seen.
seen = {}
model.bn.register_forward_pre_hook(lambda module, args: seen.update(maps=args[0]))
inputs.requires_grad = True
output = model(inputs)
seen["maps"].retain_grad()
F.nll_loss(F.log_softmax(output, dim=1), labels).backward()
show(torch.clamp(inputs + 0.1 * inputs.grad.data.sign(), 0, 1))
heat = F.relu((seen["maps"].grad.mean(dim=(2, 3), keepdim=True) * seen["maps"]).sum(1, True))
show(F.interpolate(heat, size=(8, 8), mode="bilinear", align_corners=False))
