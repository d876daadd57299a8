import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

from tests.tutorials.course import ids, noise, seeded, show

device = torch.accelerator.current_accelerator().type if torch.accelerator.is_available() else "cpu"


class Pictures(Dataset):
    def __init__(self, count):
        self.images, self.labels = noise(count, 1, 6, 6), ids(4, count).tolist()

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return torch.from_numpy(self.images[index]), self.labels[index]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.flatten = nn.Flatten()
        self.stack = nn.Sequential(nn.Linear(36, 16), nn.ReLU(), nn.Linear(16, 4))

    def forward(self, x):
        return self.stack(self.flatten(x))


loader = DataLoader(Pictures(20), batch_size=8)
model = seeded(Network()).to(device)
loss_fn, optimizer = nn.CrossEntropyLoss(), torch.optim.SGD(model.parameters(), lr=0.1)
show(model, len(loader), len(loader.dataset))
for X, y in loader:
    loss = loss_fn(model(X.to(device)), y.to(device))
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    show(f"{X.shape} {y.dtype} {loss:>7.3f}")

torch.save(model.state_dict(), "model.pth")
model = Network()
show(model.load_state_dict(torch.load("model.pth", weights_only=True)))
model.eval()
with torch.no_grad():
    show(sum((model(X).argmax(1) == y).type(torch.float).sum().item() for X, y in loader))
    show("abcd"[model(X)[0].argmax(0)])
show(torch.zeros(4, dtype=torch.float).scatter_(dim=0, index=torch.tensor(2), value=1))
