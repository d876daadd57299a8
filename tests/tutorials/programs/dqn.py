import copy

import torch
import torch.nn as nn
import torch.optim as optim

from tests.tutorials.course import ids, noise, seeded, show

device = torch.device(
    "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
)
policy_net = seeded(nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)))
target_net = copy.deepcopy(policy_net)
optimizer = optim.AdamW(policy_net.parameters(), lr=1e-2, amsgrad=True)
for _ in range(3):
    states = [torch.tensor(noise(4), dtype=torch.float32).unsqueeze(0) for _ in range(4)]
    following = [states[1], None, states[3], states[0]]
    ongoing = torch.tensor(tuple(s is not None for s in following), dtype=torch.bool)
    actions = torch.cat([torch.tensor([[a]], dtype=torch.long) for a in ids(2, 4)])
    values = policy_net(torch.cat(states)).gather(1, actions)
    later = torch.zeros(4, device=device)
    next_states = torch.cat([s for s in following if s is not None])
    with torch.no_grad():
        later[ongoing] = target_net(next_states).max(1).values
        show(policy_net(states[0]).max(1).indices.view(1, 1))
    loss = nn.SmoothL1Loss()(values, (later * 0.99 + 1).unsqueeze(1))
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_value_(policy_net.parameters(), 100)
    optimizer.step()
    slow, fast = target_net.state_dict(), policy_net.state_dict()
    for key in fast:
        slow[key] = fast[key] * 0.1 + slow[key] * 0.9
    target_net.load_state_dict(slow)
    show(loss, target_net[0].weight)
show(torch.arange(9.0).unfold(0, 4, 1).mean(1).view(-1))
