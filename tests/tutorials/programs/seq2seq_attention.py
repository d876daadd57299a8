import torch
import torch.nn.functional as F
from torch import nn, optim
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.data import DataLoader, TensorDataset

from tests.tutorials.course import ids, seeded, show


class Translator(nn.Module):
    def __init__(self, words=9, width=6):
        super().__init__()
        self.embedding = nn.Embedding(words, width, padding_idx=0)
        self.encoder = nn.GRU(width, width, batch_first=True)
        self.Wa, self.Ua = nn.Linear(width, width), nn.Linear(width, width)
        self.Va = nn.Linear(width, 1)
        self.decoder = nn.GRU(2 * width, width, batch_first=True)
        self.out = nn.Linear(width, words)

    def forward(self, source, target=None):
        packed = pack_padded_sequence(self.embedding(source), [5, 3], batch_first=True)
        keys, hidden = self.encoder(packed)
        keys, _ = pad_packed_sequence(keys, batch_first=True)
        word = torch.empty(source.size(0), 1, dtype=torch.long).fill_(1)
        outputs = []
        for step in range(4):
            scores = self.Va(torch.tanh(self.Wa(hidden.permute(1, 0, 2)) + self.Ua(keys)))
            context = torch.bmm(F.softmax(scores.squeeze(2).unsqueeze(1), dim=-1), keys)
            output, hidden = self.decoder(torch.cat((self.embedding(word), context), dim=2), hidden)
            outputs.append(self.out(output))
            guess = outputs[-1].topk(1)[1].squeeze(-1).detach()
            word = guess if target is None else target[:, step].unsqueeze(1)
        return F.log_softmax(torch.cat(outputs, dim=1), dim=-1)


pairs = TensorDataset(torch.LongTensor(ids(9, 6, 5)), torch.LongTensor(ids(9, 6, 4)))
model = seeded(Translator())
optimizer = optim.Adam(model.parameters(), lr=0.01)
for source, target in DataLoader(pairs, batch_size=2):
    optimizer.zero_grad()
    outputs = model(source, target)
    loss = nn.NLLLoss()(outputs.view(-1, outputs.size(-1)), target.view(-1))
    loss.backward()
    optimizer.step()
    show(loss)
show([word.item() for word in model(source).topk(1)[1].squeeze()[0]])
