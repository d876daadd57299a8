"""Written for a GPU, and run where there is none."""

import torch

from tests.tutorials.course import noise, seeded, show

net = seeded(torch.nn.Linear(4, 2))
opt = torch.optim.SGD(net.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cuda")
for _ in range(2):
    with torch.autocast(device_type="cuda", dtype=torch.float16):
        loss = torch.nn.MSELoss()(net(torch.tensor(noise(3, 4))), torch.tensor(noise(3, 2)))
    scaler.scale(loss).backward()
    scaler.unscale_(opt)
    torch.nn.utils.clip_grad_norm_(net.parameters(), max_norm=0.1)
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
    show(loss)
show(scaler.state_dict(), scaler.is_enabled(), net.weight)
