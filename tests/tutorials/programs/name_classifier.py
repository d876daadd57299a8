import string

import torch
import torch.nn as nn

from tests.tutorials.course import seeded, show

device = torch.device("cpu")
torch.set_default_device(device)
show(f"Using {torch.get_default_device()}")
NAMES = {"Rossi": 0, "Novak": 1, "Li": 2, "Bianchi": 0}


def encode(name):
    tensor = torch.zeros(len(name), 1, len(string.ascii_letters))
    for at, letter in enumerate(name):
        tensor[at][0][string.ascii_letters.find(letter)] = 1
    return tensor


class CharRNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.RNN(len(string.ascii_letters), 8)
        self.h2o = nn.Linear(8, 3)
        self.softmax = nn.LogSoftmax(dim=1)

    def forward(self, line):
        _, hidden = self.rnn(line)
        return self.softmax(self.h2o(hidden[0]))


rnn, criterion = seeded(CharRNN()), nn.NLLLoss()
generator = torch.Generator(device=device).manual_seed(1)
show([len(part) for part in torch.utils.data.random_split(list(NAMES), [0.75, 0.25], generator)])
confusion = torch.zeros(3, 3)
for name, label in list(NAMES.items()) * 2:
    rnn.zero_grad()
    output = rnn(encode(name))
    criterion(output, torch.tensor([label], dtype=torch.long)).backward()
    show(nn.utils.clip_grad_norm_(rnn.parameters(), 3))
    for p in rnn.parameters():
        p.data.add_(p.grad.data, alpha=-0.1)
    confusion[label][output.topk(1)[1][0].item()] += 1
for row in range(3):
    confusion[row] = confusion[row] / confusion[row].sum()
show(confusion)
