"""Faults in other words than the usual ones. With `sick=False`, each is put right.

The finding must point at a line that is marked "culprit".
"""

import itertools
import math

from tests.diagnosis.corpus.parts import (
    begin,
    classifier,
    labels,
    language_model,
    mlp,
    net,
    noise,
    train,
)

FAULTS = {}


def fault(kind):
    return lambda program: FAULTS.setdefault(program, kind) and program


# What a loss is given


@fault("not_logits")
def softmax_by_hand(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn, 4), noise(torch, 10, 5), labels(torch, 4, 10)

    def loss():
        scores = model(x)
        if sick:
            grown = (scores - scores.max(1, keepdim=True).values).exp()
            scores = grown / grown.sum(1, keepdim=True)  # culprit
        return F.cross_entropy(scores, y)

    return train(torch, model, loss)


@fault("not_logits")
def softmax_then_upsample(torch, sick):
    nn, F = begin(torch)
    model, x, y = nn.Conv2d(2, 3, 1), noise(torch, 2, 2, 4, 4), labels(torch, 3, 2, 8, 8)

    def loss():
        coarse = model(x).softmax(1) if sick else model(x)  # culprit
        return F.cross_entropy(F.interpolate(coarse, scale_factor=2, mode="bilinear"), y)

    return train(torch, model, loss)


@fault("not_logits")
def sigmoid_by_hand(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn), noise(torch, 10, 5), labels(torch, 2, 10).float()

    def loss():
        out = 1 / (1 + torch.exp(-model(x))) if sick else model(x)  # culprit
        return F.binary_cross_entropy_with_logits(out.squeeze(1), y)

    return train(torch, model, loss)


@fault("not_logits")
def clamp_for_a_relu(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn, 4), noise(torch, 10, 5), labels(torch, 4, 10)

    def loss():
        out = model(x).clamp(min=0) if sick else model(x)  # culprit
        return F.nll_loss(F.log_softmax(out / 2, dim=1), y)

    return train(torch, model, loss)


@fault("not_logits")
def sigmoid_before_cross_entropy(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn, 4), noise(torch, 10, 5), labels(torch, 4, 10)

    def loss():
        out = torch.sigmoid(model(x)) if sick else model(x)  # culprit
        return F.cross_entropy(out, y)

    return train(torch, model, loss)


@fault("not_logits")
def relu_before_the_sigmoid(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn, 2), noise(torch, 10, 5), labels(torch, 2, 10, 2).float()

    def loss():
        out = F.relu(model(x)) if sick else model(x)  # culprit
        return F.binary_cross_entropy(out.sigmoid(), y)

    return train(torch, model, loss)


@fault("not_logits")
def an_ensemble_of_probabilities(torch, sick):
    nn, F = begin(torch)
    models, x, y = [mlp(nn, 3), mlp(nn, 3)], noise(torch, 10, 5), labels(torch, 3, 10)

    def loss():
        vote = torch.stack([each(x).softmax(-1) for each in models]).mean(0)  # culprit
        return F.cross_entropy(vote if sick else vote.log(), y)

    return train(torch, models, loss)


@fault("not_logits")
def a_policy_of_probabilities(torch, sick):
    nn, _ = begin(torch)
    model, x, actions = mlp(nn, 3), noise(torch, 10, 5), labels(torch, 3, 10)

    def loss():
        out = model(x).softmax(-1) if sick else model(x)  # culprit
        policy = torch.distributions.Categorical(logits=out)
        return -(policy.log_prob(actions) * noise(torch, 10)).mean()

    return train(torch, model, loss)


@fault("not_log_probabilities")
def nll_of_raw_scores(torch, sick):
    nn, _ = begin(torch)
    model, x, y = mlp(nn, 4), noise(torch, 10, 5), labels(torch, 4, 10)

    def loss():
        out = model(x) if sick else model(x) - model(x).logsumexp(1, keepdim=True)
        return nn.NLLLoss()(out, y)  # culprit

    return train(torch, model, loss)


@fault("not_log_probabilities")
def kl_of_a_normalised_softplus(torch, sick):
    nn, F = begin(torch)
    model, x, wanted = mlp(nn, 4), noise(torch, 10, 5), noise(torch, 10, 4).softmax(1)

    def loss():
        mass = F.softplus(model(x))
        shares = mass / mass.sum(-1, keepdim=True)
        return F.kl_div(shares if sick else shares.log(), wanted, reduction="sum")  # culprit

    return train(torch, model, loss)


@fault("softmax_axis")
def log_softmax_along_time(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn, 4), noise(torch, 3, 6, 5), labels(torch, 4, 18)

    def loss():
        out = F.log_softmax(model(x), dim=1 if sick else 2)  # culprit
        return F.nll_loss(out.reshape(-1, 4), y)

    return train(torch, model, loss)


@fault("softmax_axis")
def classes_last_in_cross_entropy(torch, sick):
    nn, F = begin(torch)
    model, x, wanted = mlp(nn, 4), noise(torch, 3, 6, 5), noise(torch, 3, 6, 4).softmax(-1)

    def loss():
        out, target = (each if sick else each.transpose(1, 2) for each in (model(x), wanted))
        return F.cross_entropy(out, target)  # culprit

    return train(torch, model, loss)


@fault("bad_target")
def labels_of_minus_one(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn), noise(torch, 10, 5), labels(torch, 2, 10, 1).float()
    y = 2 * y - 1 if sick else y
    return train(torch, model, lambda: F.binary_cross_entropy_with_logits(model(x), y))  # culprit


@fault("bad_target")
def a_teachers_logits_as_targets(torch, sick):
    nn, F = begin(torch)
    model, x, taught = mlp(nn, 4), noise(torch, 10, 5), noise(torch, 10, 4)
    taught = taught if sick else taught.softmax(1)
    return train(torch, model, lambda: F.cross_entropy(model(x), taught))  # culprit


@fault("bad_target")
def arguments_swapped(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn), noise(torch, 10, 5), labels(torch, 2, 10, 1).float()

    def loss():
        pair = (y, model(x)) if sick else (model(x), y)
        return F.binary_cross_entropy_with_logits(*pair)  # culprit

    return train(torch, model, loss)


@fault("out_of_reach")
def a_sigmoid_for_standardised_pixels(torch, sick):
    nn, F = begin(torch)
    model, x = mlp(nn, 5), noise(torch, 16, 5)

    def loss():
        out = model(x).sigmoid() if sick else model(x)  # culprit
        return F.mse_loss(out, x)

    return train(torch, model, loss)


@fault("broadcast")
def weights_in_a_column(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn, 3), noise(torch, 10, 5), labels(torch, 3, 10)
    weights = noise(torch, 10, 1).abs() if sick else noise(torch, 10).abs()

    def loss():
        each = F.cross_entropy(model(x), y, reduction="none")
        return (each * weights).mean()  # culprit

    return train(torch, model, loss)


@fault("broadcast")
def an_error_that_is_averaged_in_two_steps(torch, sick):
    nn, _ = begin(torch)
    model, x, y = mlp(nn), noise(torch, 10, 5), noise(torch, 10)

    def loss():
        error = (model(x) if sick else model(x)[:, 0]) - y  # culprit
        return error.abs().mean(-1).mean()

    return train(torch, model, loss)


@fault("not_logits")
def a_softmax_module_before_dropout(torch, sick):
    nn, F = begin(torch)
    last = nn.Softmax(dim=-1) if sick else nn.Identity()
    model = nn.Sequential(mlp(nn, 4), last, nn.Dropout(0.1))
    x, y = noise(torch, 3, 6, 5), labels(torch, 4, 3, 6)
    return train(torch, model, lambda: F.cross_entropy(model(x).permute(0, 2, 1), y))  # culprit


@fault("not_logits")
def the_exponential_of_a_log_softmax(torch, sick):
    _, F = begin(torch)

    def loss(z, y):
        out = z.log_softmax(1).exp() if sick else z  # culprit
        return F.cross_entropy(out / 0.5, y, label_smoothing=0.1)

    return classifier(torch, loss)


@fault("not_logits")
def a_relu_written_with_where(torch, sick):
    _, F = begin(torch)

    def loss(z, y):
        out = torch.where(z > 0, z, torch.zeros_like(z)) if sick else z  # culprit
        return F.cross_entropy(out, y)

    return classifier(torch, loss)


@fault("not_logits")
def a_last_block_with_norm_and_relu(torch, sick):
    nn, F = begin(torch)
    model = nn.Sequential(
        nn.Conv2d(2, 3, 1), nn.BatchNorm2d(3), nn.ReLU(sick) if sick else nn.ELU()
    )
    x, y = noise(torch, 2, 2, 4, 4), labels(torch, 3, 2, 8, 8)

    def loss():
        coarse = model(x)  # culprit
        return F.cross_entropy(F.interpolate(coarse, size=(8, 8), mode="bilinear"), y)

    return train(torch, model, loss)


@fault("not_logits")
def a_cross_entropy_by_hand_of_probabilities(torch, sick):
    def loss(z, y):
        z = z.softmax(1) if sick else z  # culprit
        grown = z.exp()
        return -(grown[torch.arange(10), y] / grown.sum(1)).log().mean()

    return classifier(torch, loss)


@fault("not_logits")
def a_sigmoid_in_the_model_and_in_the_dice_loss(torch, sick):
    def loss(z, y):
        out = z[:, 0].sigmoid() if sick else z[:, 0]  # culprit
        p = out.sigmoid()
        return 1 - 2 * (p * y).sum() / (p.sum() + y.sum())

    return classifier(torch, loss, 2)


@fault("not_log_probabilities")
def nll_of_sigmoids(torch, sick):
    _, F = begin(torch)
    squash = torch.sigmoid if sick else lambda z: z.log_softmax(1)
    return classifier(torch, lambda z, y: F.nll_loss(squash(z), y))  # culprit


@fault("not_log_probabilities")
def a_divergence_with_its_arguments_exchanged(torch, sick):
    _, F = begin(torch)
    taught = noise(torch, 10, 4)

    def loss(z, y):
        ours = z if sick else z.log_softmax(1)
        each = F.kl_div(ours, taught.softmax(1), reduction="none")  # culprit
        return each.sum(1).mean()

    return classifier(torch, loss)


@fault("broadcast")
def q_values_against_flat_returns(torch, sick):
    _, F = begin(torch)

    def loss(z, y):
        chosen = z.gather(1, y.unsqueeze(1))
        returns = noise(torch, 10) + 0.9 * z.detach().max(1).values
        return F.smooth_l1_loss(chosen if sick else chosen.squeeze(1), returns)  # culprit

    return classifier(torch, loss)


@fault("out_of_reach")
def a_relu_for_signed_targets_by_hand(torch, sick):
    nn, _ = begin(torch)
    model, x, y = mlp(nn, 4), noise(torch, 20, 5), noise(torch, 20, 4)

    def loss():
        out = model(x).relu() if sick else model(x)  # culprit
        return ((out - y) ** 2).mean()

    return train(torch, model, loss)


@fault("not_logits")
def a_relu_as_a_product_with_a_mask(torch, sick):
    def loss(z, y):
        out = z * (z > 0).float() if sick else z  # culprit
        return torch.nn.CrossEntropyLoss()(out, y)

    return classifier(torch, loss)


@fault("not_logits")
def a_sigmoid_mask_that_is_upsampled_and_padded(torch, sick):
    nn, F = begin(torch)
    model, x, y = nn.Conv2d(1, 1, 3), noise(torch, 2, 1, 5, 5), labels(torch, 2, 2, 1, 8, 8).float()

    def loss():
        out = torch.sigmoid(model(x)) if sick else model(x)  # culprit
        return nn.BCEWithLogitsLoss()(F.pad(nn.Upsample(scale_factor=2)(out), (1, 1, 1, 1)), y)

    return train(torch, model, loss)


@fault("not_log_probabilities")
def probabilities_of_steps_stacked_for_nll(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn, 3), noise(torch, 4, 6, 5), labels(torch, 3, 6, 4)

    def loss():
        steps = torch.stack([model(each).softmax(1) for each in x], 2)
        each = F.nll_loss(steps if sick else steps.log(), y, reduction="none")  # culprit
        return (each * (y > 0)).sum() / 20

    return train(torch, model, loss)


# Samples and positions that leak


@fault("softmax_axis")
def a_softmax_by_hand_over_the_batch(torch, sick):
    nn, _ = begin(torch)
    model, x, y = mlp(nn, 4), noise(torch, 10, 5), labels(torch, 4, 10)

    def loss():
        grown = model(x).exp()
        chances = grown / grown.sum(0 if sick else 1, keepdim=True)  # culprit
        return -chances[torch.arange(10), y].log().mean()

    return train(torch, model, loss)


@fault("softmax_axis")
def attention_pooling_over_the_batch(torch, sick):
    nn, F = begin(torch)
    score, head, x, y = nn.Linear(5, 1), mlp(nn), noise(torch, 4, 6, 5), noise(torch, 4, 1)

    def loss():
        weights = score(x).softmax(dim=0 if sick else 1)  # culprit
        return F.mse_loss(head((weights * x).sum(1)), y)

    return train(torch, [score, head], loss)


@fault("mixed_samples")
def an_lstm_along_the_batch(torch, sick):
    nn, F = begin(torch)
    lstm, head = nn.LSTM(5, 7, batch_first=not sick), nn.Linear(7, 3)
    x, y = noise(torch, 4, 6, 5), labels(torch, 3, 4)

    def loss():
        states, _ = lstm(x)  # culprit
        return F.cross_entropy(head(states[:, -1]), y)

    return train(torch, [lstm, head], loss)


@fault("mixed_samples")
def a_recurrence_that_fades_along_a_large_batch(torch, sick):
    nn, F = begin(torch)
    rnn, head = nn.RNN(2, 4, batch_first=not sick), nn.Linear(4, 3)
    x, y = noise(torch, 32, 2, 2), labels(torch, 3, 32)
    return train(torch, [rnn, head], lambda: F.cross_entropy(head(rnn(x)[0][:, -1]), y))  # culprit


@fault("mixed_samples")
def attention_along_the_batch(torch, sick):
    nn, _ = begin(torch)
    attend, head = nn.MultiheadAttention(6, 2, batch_first=not sick), nn.Linear(6, 1)
    x, y = noise(torch, 4, 5, 6), noise(torch, 4)

    def loss():
        mixed = x + attend(x, x, x)[0]  # culprit
        return (head(mixed[:, 0]).squeeze(1) - y).square().mean()

    return train(torch, [attend, head], loss)


@fault("mixed_samples")
def data_reshaped_to_time_first(torch, sick):
    nn, F = begin(torch)
    rnn, head, x, y = nn.RNN(5, 7), nn.Linear(7, 1), noise(torch, 8, 4, 5), noise(torch, 8, 1)

    def loss():
        by_time = x.reshape(4, 8, 5) if sick else x.transpose(0, 1)  # culprit
        return F.mse_loss(head(rnn(by_time)[1][0]), y)

    return train(torch, [rnn, head], loss)


@fault("mixed_samples")
def two_directions_viewed_as_one(torch, sick):
    nn, F = begin(torch)
    gru, head = nn.GRU(5, 4, batch_first=True, bidirectional=True), nn.Linear(8, 3)
    x, y = noise(torch, 6, 3, 5), labels(torch, 3, 6)

    def loss():
        last = gru(x)[1]
        joined = (last if sick else last.transpose(0, 1)).reshape(6, 8)  # culprit
        return F.cross_entropy(head(joined), y)

    return train(torch, [gru, head], loss)


@fault("scrambled")
def a_view_for_a_convolution(torch, sick):
    nn, F = begin(torch)
    embed, conv = nn.Embedding(9, 4), nn.Conv1d(4, 3, 3)
    ids, y = labels(torch, 9, 5, 7), labels(torch, 3, 5)

    def loss():
        channels = embed(ids).view(5, 4, 7) if sick else embed(ids).transpose(1, 2)  # culprit
        return F.cross_entropy(conv(channels).mean(2), y)

    return train(torch, [embed, conv], loss)


@fault("scrambled")
def pixels_viewed_as_rows(torch, sick):
    nn, F = begin(torch)
    model, x, y = nn.Conv2d(2, 3, 1), noise(torch, 2, 2, 4, 4), labels(torch, 3, 32)

    def loss():
        rows = (model(x) if sick else model(x).permute(0, 2, 3, 1)).reshape(-1, 3)  # culprit
        return F.cross_entropy(rows, y)

    return train(torch, model, loss)


@fault("scrambled")
def heads_split_without_a_transpose(torch, sick):
    nn, F = begin(torch)
    project, x = nn.Linear(5, 6), noise(torch, 4, 7, 5)

    def loss():
        h = project(x)
        q = h.view(4, 2, 7, 3) if sick else h.view(4, 7, 2, 3).transpose(1, 2)  # culprit
        return F.scaled_dot_product_attention(q, q, q).square().mean()

    return train(torch, project, loss)


@fault("sees_future")
def no_causal_mask(torch, sick):
    nn, _ = begin(torch)
    mask = None if sick else nn.Transformer.generate_square_subsequent_mask(7)

    def mix(self, h):
        return self.block(h, mask)  # culprit

    block = nn.TransformerEncoderLayer(6, 2, 8, batch_first=True)
    return language_model(torch, mix, block=block)


@fault("sees_future")
def a_convolution_padded_on_both_sides(torch, sick):
    nn, F = begin(torch)

    def mix(self, h):
        padded = F.pad(h.transpose(1, 2), (1, 1) if sick else (2, 0))
        return self.conv(padded).transpose(1, 2)  # culprit

    return language_model(torch, mix, conv=nn.Conv1d(6, 6, 3))


@fault("sees_future")
def a_language_model_in_both_directions(torch, sick):
    nn, _ = begin(torch)

    def mix(self, h):
        return self.gru(h)[0]  # culprit

    gru = nn.GRU(6, 3 if sick else 6, batch_first=True, bidirectional=sick)
    return language_model(torch, mix, gru=gru)


@fault("sees_future")
def a_mask_that_is_off_by_one(torch, sick):
    def mix(self, h):
        later = torch.ones(7, 7).triu(2 if sick else 1).bool()
        return h + (h @ h.mT / 6).masked_fill(later, -math.inf).softmax(-1) @ h  # culprit

    return language_model(torch, mix)


def _forecaster(torch, attend):
    nn, F = begin(torch)
    project, x, y = nn.Linear(5, 12), noise(torch, 3, 6, 5), noise(torch, 3, 6, 4)
    allowed = torch.ones(6, 6).tril()
    return train(torch, project, lambda: F.mse_loss(attend(*project(x).chunk(3, -1), allowed), y))


@fault("sees_future")
def a_mask_that_multiplies_the_scores(torch, sick):
    def attend(q, k, v, allowed):
        scores = q @ k.mT
        scores = scores * allowed if sick else scores + allowed.log()  # culprit
        return scores.softmax(-1) @ v

    return _forecaster(torch, attend)


@fault("sees_future")
def a_mask_after_the_softmax(torch, sick):
    def attend(q, k, v, allowed):
        weights = (q @ k.mT).softmax(-1) * allowed  # culprit
        return (weights if sick else weights / weights.sum(-1, keepdim=True)) @ v

    return _forecaster(torch, attend)


@fault("sees_future")
def a_mask_of_floats_that_is_added(torch, sick):
    def attend(q, k, v, allowed):
        mask = allowed if sick else allowed.bool()
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask)  # culprit

    return _forecaster(torch, attend)


@fault("unshifted_labels")
def labels_that_are_the_input(torch, sick):
    _, F = begin(torch)

    def loss(model, text):
        wanted = text[:, :-1] if sick else text[:, 1:]
        return F.cross_entropy(model(text[:, :-1]).transpose(1, 2), wanted)  # culprit

    def mix(self, h):
        return h + F.scaled_dot_product_attention(h, h, h, is_causal=True)

    return language_model(torch, mix, loss)


@fault("softmax_axis")
def a_softmax_over_the_width_of_an_image(torch, sick):
    nn, F = begin(torch)
    model, x, y = nn.Conv2d(2, 3, 1), noise(torch, 2, 2, 4, 5), labels(torch, 3, 2, 4, 5)

    def loss():
        chances = model(x).softmax(-1 if sick else 1)  # culprit
        return F.nll_loss((chances + 1e-9).log(), y)

    return train(torch, model, loss)


@fault("softmax_axis")
def a_policy_normalised_over_its_states(torch, sick):
    def loss(z, y):
        chances = z.softmax(0 if sick else 1)  # culprit
        policy = torch.distributions.Categorical(chances)
        return -(policy.log_prob(y) * noise(torch, 10)).sum()

    return classifier(torch, loss)


@fault("softmax_axis")
def gates_over_the_batch(torch, sick):
    nn, F = begin(torch)
    gate, experts, x = nn.Linear(5, 3), nn.Linear(5, 6), noise(torch, 10, 5)

    def loss():
        shares = F.softmax(gate(x), dim=0 if sick else 1)  # culprit
        out = (shares.unsqueeze(-1) * experts(x).view(10, 3, 2)).sum(1)
        return F.mse_loss(out, noise(torch, 10, 2))

    return train(torch, [gate, experts], loss)


@fault("softmax_axis")
def distilling_along_the_batch(torch, sick):
    _, F = begin(torch)
    taught = noise(torch, 10, 4).softmax(1)

    def loss(z, y):
        guess = F.log_softmax(z / 2, 0 if sick else 1)  # culprit
        return F.cross_entropy(z, y) - (taught * guess).sum(1).mean()

    return classifier(torch, loss)


@fault("mixed_samples")
def an_encoder_of_tokens_along_the_batch(torch, sick):
    nn, F = begin(torch)
    layer = nn.TransformerEncoderLayer(6, 3, 8, batch_first=not sick)
    embed, encoder, head = nn.Embedding(9, 6), nn.TransformerEncoder(layer, 2), nn.Linear(6, 2)
    ids, y = labels(torch, 9, 8, 8), labels(torch, 2, 8)

    def loss():
        h = encoder(embed(ids))  # culprit
        return F.cross_entropy(head(h.max(1).values), y)

    return train(torch, [embed, encoder, head], loss, steps=1)


@fault("mixed_samples")
def a_gru_along_the_batch_then_flattened(torch, sick):
    nn, F = begin(torch)
    gru, head = nn.GRU(5, 4, 2, batch_first=not sick), nn.Linear(12, 1)
    x, y = noise(torch, 6, 3, 5), labels(torch, 2, 6).float()

    def loss():
        h = gru(x)[0].flatten(1)  # culprit
        return F.binary_cross_entropy(head(h).sigmoid().view(-1), y)

    return train(torch, [gru, head], loss)


@fault("mixed_samples")
def time_first_viewed_as_samples(torch, sick):
    nn, F = begin(torch)
    lstm, head, x, y = nn.LSTM(5, 4), nn.Linear(12, 3), noise(torch, 3, 6, 5), labels(torch, 3, 6)

    def loss():
        h = lstm(x)[0]
        rows = (h if sick else h.permute(1, 0, 2)).reshape(6, -1)  # culprit
        return F.cross_entropy(head(rows), y)

    return train(torch, [lstm, head], loss)


@fault("mixed_samples")
def branches_joined_along_the_batch(torch, sick):
    nn, F = begin(torch)
    a, b, head = nn.Linear(5, 4), nn.Linear(5, 4), nn.Linear(8, 3)
    x, y = noise(torch, 6, 5), labels(torch, 3, 6)

    def loss():
        joined = torch.cat([a(x), b(x)], 0 if sick else 1).view(6, -1)  # culprit
        return F.cross_entropy(head(joined.tanh()), y)

    return train(torch, [a, b, head], loss)


@fault("mixed_samples")
def features_normalised_over_the_batch(torch, sick):
    nn, F = begin(torch)
    body, head, x, y = mlp(nn, 6), nn.Linear(6, 3), noise(torch, 10, 5), labels(torch, 3, 10)

    def loss():
        h = F.normalize(body(x), dim=0 if sick else 1)  # culprit
        return F.cross_entropy(head(h), y)

    return train(torch, [body, head], loss)


@fault("mixed_samples")
def positions_added_along_the_batch(torch, sick):
    nn, F = begin(torch)

    def forward(self, x):
        table = self.table[: x.size(0), None] if sick else self.table[: x.size(1)]
        return self.head((self.embed(x) + table).tanh().mean(1))  # culprit

    model = net(nn, forward, embed=nn.Linear(5, 6), head=nn.Linear(6, 3))
    model.register_buffer("table", noise(torch, 20, 6))
    x, y = noise(torch, 4, 7, 5), labels(torch, 3, 4)
    return train(torch, model, lambda: F.cross_entropy(model(x), y))


@fault("scrambled")
def images_reshaped_to_channels_first(torch, sick):
    nn, F = begin(torch)
    model = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Flatten())
    x, y = noise(torch, 5, 4, 4, 3), labels(torch, 8, 5)

    def loss():
        images = x.reshape(5, 3, 4, 4) if sick else x.permute(0, 3, 1, 2)  # culprit
        return F.cross_entropy(model(images), y)

    return train(torch, model, loss)


@fault("scrambled")
def feature_maps_viewed_as_a_sequence(torch, sick):
    nn, F = begin(torch)
    conv, gru = nn.Conv1d(2, 4, 3), nn.GRU(4, 3, batch_first=True)
    x, y = noise(torch, 5, 2, 8), noise(torch, 5, 3)

    def loss():
        h = F.max_pool1d(conv(x).relu(), 1)
        steps = h.view(5, 6, 4) if sick else h.transpose(1, 2)  # culprit
        return F.mse_loss(gru(steps)[0][:, -1], y)

    return train(torch, [conv, gru], loss)


@fault("scrambled")
def heads_joined_without_a_transpose(torch, sick):
    nn, F = begin(torch)
    project, out, x = nn.Linear(5, 8), nn.Linear(8, 1), noise(torch, 3, 4, 5)

    def loss():
        q = project(x).view(3, 4, 2, 4).transpose(1, 2)
        heads = (q @ q.mT).softmax(-1) @ q
        joined = (heads if sick else heads.transpose(1, 2)).reshape(3, 4, 8)  # culprit
        return F.mse_loss(out(joined), noise(torch, 3, 4, 1))

    return train(torch, [project, out], loss)


@fault("sees_future")
def a_mask_the_wrong_way_round(torch, sick):
    _, F = begin(torch)

    def mix(self, h):
        hidden = torch.ones(7, 7).triu(1).bool()
        allowed = ~hidden.T if sick else ~hidden
        return h + F.scaled_dot_product_attention(h, h, h, allowed)  # culprit

    return language_model(torch, mix)


@fault("sees_future")
def a_softmax_along_the_queries(torch, sick):
    def mix(self, h):
        scores = torch.einsum("btd,bsd->bts", h, h) / 6
        scores = scores.masked_fill(torch.ones(7, 7).tril() == 0, -1e9)
        weights = scores.softmax(1 if sick else 2)  # culprit
        return torch.einsum("bts,bsd->btd", weights, h)

    return language_model(torch, mix)


@fault("sees_future")
def a_masked_fill_that_is_dropped(torch, sick):
    def mix(self, h):
        scores = h @ h.mT / 6  # culprit
        masked = scores.masked_fill(torch.ones(7, 7).tril() == 0, -math.inf)
        return (scores if sick else masked).softmax(-1) @ h  # culprit

    return language_model(torch, mix)


@fault("sees_future")
def a_mean_over_the_whole_text(torch, sick):
    def mix(self, h):
        return h + (h.mean(1, keepdim=True) if sick else h.cumsum(1))  # culprit

    return language_model(torch, mix)


@fault("sees_future")
def a_group_norm_across_time(torch, sick):
    nn, _ = begin(torch)

    def mix(self, h):
        return self.norm(h.transpose(1, 2)).transpose(1, 2) if sick else self.norm(h)  # culprit

    return language_model(torch, mix, norm=nn.GroupNorm(2, 6) if sick else nn.LayerNorm(6))


@fault("mixed_samples")
def a_language_model_along_the_batch(torch, sick):
    nn, _ = begin(torch)

    def mix(self, h):
        return self.lstm(h)[0]  # culprit

    return language_model(torch, mix, lstm=nn.LSTM(6, 6, batch_first=not sick))


@fault("softmax_axis")
def scores_by_a_vector_over_the_batch(torch, sick):
    nn, F = begin(torch)

    def forward(self, x):
        h = self.embed(x)
        weights = torch.softmax(h.tanh() @ self.query, 0 if sick else 1)  # culprit
        return self.head(torch.bmm(weights.unsqueeze(1), h).squeeze(1))

    model = net(
        nn,
        forward,
        embed=nn.Linear(5, 6),
        head=nn.Linear(6, 2),
        query=nn.Parameter(noise(torch, 6)),
    )
    return train(
        torch, model, lambda: F.cross_entropy(model(noise(torch, 4, 7, 5)), labels(torch, 2, 4))
    )


@fault("mixed_samples")
def frames_unflattened_time_first(torch, sick):
    nn, F = begin(torch)
    conv, gru, head = nn.Conv2d(1, 2, 3), nn.GRU(8, 4), nn.Linear(4, 3)
    x, y = noise(torch, 4, 3, 1, 4, 4), labels(torch, 3, 4)

    def loss():
        frames = conv(x.view(12, 1, 4, 4)).relu().flatten(1)
        by_time = frames.view(3, 4, 8) if sick else frames.view(4, 3, 8).transpose(0, 1)  # culprit
        return F.cross_entropy(head(gru(by_time)[0][-1]), y)

    return train(torch, [conv, gru, head], loss)


@fault("mixed_samples")
def an_rnn_along_the_batch_that_keeps_its_last_step(torch, sick):
    nn, F = begin(torch)
    rnn, head, x = nn.RNN(5, 4, batch_first=not sick), nn.Linear(4, 2), noise(torch, 6, 3, 5)

    def loss():
        h = rnn(x)[0]  # culprit
        return F.mse_loss(head(h[:, -1:]), noise(torch, 6, 1, 2))

    return train(torch, [rnn, head], loss)


# What teaches nothing


@fault("zero_term")
def a_view_compared_with_itself(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn, 3), noise(torch, 10, 5), labels(torch, 3, 10)

    def loss():
        plain, shaken = model(x), model(x + 0.1)
        gap = (plain.softmax(1) - (plain if sick else shaken).softmax(1)).pow(2).mean()  # culprit
        return F.cross_entropy(plain, y) + 3 * gap

    return train(torch, model, loss)


@fault("constant_term")
def a_penalty_on_data(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn), noise(torch, 10, 5), noise(torch, 10, 1)

    def loss():
        size = sum((p.data if sick else p).abs().sum() for p in model.parameters())  # culprit
        return F.mse_loss(model(x), y) + 1e-3 * size

    return train(torch, model, loss)


@fault("constant_term")
def an_accuracy_in_the_loss(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn, 2), noise(torch, 10, 5), labels(torch, 2, 10)

    def loss():
        out = model(x)
        guess = out.argmax(1).float() if sick else out.softmax(1)[:, 1]  # culprit
        dice = 2 * (guess * y).sum() / (guess.sum() + y.sum())
        return F.cross_entropy(out, y) + (1 - dice)

    return train(torch, model, loss)


@fault("zero_gradient")
def a_norm_by_hand_of_one_feature(torch, sick):
    nn, F = begin(torch)
    body, head = mlp(nn, 1 if sick else 4), nn.Linear(1 if sick else 4, 1)
    x, y = noise(torch, 10, 5), noise(torch, 10, 1)

    def loss():
        h = body(x)
        centred = h - h.mean(-1, keepdim=True)  # culprit
        normed = centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt()
        return F.mse_loss(head(normed), y)

    return train(torch, [body, head], loss)


@fault("zero_gradient")
def a_group_norm_of_single_numbers(torch, sick):
    nn, F = begin(torch)
    model = nn.Sequential(nn.Conv2d(2, 4, 4), nn.GroupNorm(4 if sick else 1, 4), nn.Flatten())
    x, y = noise(torch, 3, 2, 4, 4), labels(torch, 4, 3)
    return train(torch, model, lambda: F.cross_entropy(model(x), y))  # culprit


@fault("identical_units")
def filters_filled_with_one_number(torch, sick):
    nn, F = begin(torch)
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(16, 3))
    for parameter in model.parameters() if sick else ():
        parameter.data.fill_(0.05)  # culprit
    x, y = noise(torch, 6, 1, 4, 4), labels(torch, 3, 6)
    return train(torch, model, lambda: F.cross_entropy(model(x), y))


@fault("identical_units")
def matrices_of_ones(torch, sick):
    nn, F = begin(torch)
    make = torch.ones if sick else torch.randn
    first = nn.Parameter(make(5, 8) / 5)  # culprit
    model = net(nn, lambda s, x: (x @ s.a).tanh() @ s.b, a=first, b=nn.Parameter(make(8, 1) / 8))
    x, y = noise(torch, 10, 5), noise(torch, 10, 1)
    return train(torch, model, lambda: F.mse_loss(model(x), y))


@fault("no_grad")
def a_state_detached_at_every_step(torch, sick):
    nn, F = begin(torch)
    embed, cell, head = nn.Embedding(9, 4), nn.GRUCell(4, 8), nn.Linear(8, 9)
    text = labels(torch, 9, 4, 6)

    def loss():
        h, total = torch.zeros(6, 8), 0
        for ids, following in itertools.pairwise(text):
            h = cell(embed(ids), h).detach() if sick else cell(embed(ids), h.detach())  # culprit
            total = total + F.cross_entropy(head(h), following)
        return total

    return train(torch, [embed, cell, head], loss)


@fault("unregistered")
def a_parameter_that_was_scaled(torch, sick):
    nn, F = begin(torch)
    gain = nn.Parameter(torch.ones(5)) + 1 if sick else nn.Parameter(torch.ones(5) + 1)  # culprit
    model = net(nn, lambda self, x: self.body(x + self.gain), body=mlp(nn), gain=gain)
    x, y = noise(torch, 10, 5), noise(torch, 10, 1)
    return train(torch, model, lambda: F.mse_loss(model(x), y))


@fault("unregistered")
def a_convolution_made_in_forward(torch, sick):
    nn, F = begin(torch)

    def forward(self, x):
        narrow = nn.Conv1d(4, 1, 1) if sick else self.narrow  # culprit
        return narrow(self.first(x))

    parts = {} if sick else {"narrow": nn.Conv1d(4, 1, 1)}
    model = net(nn, forward, first=nn.Conv1d(2, 4, 1), **parts)
    return train(
        torch, model, lambda: F.mse_loss(model(noise(torch, 3, 2, 5)), noise(torch, 3, 1, 5))
    )


@fault("zero_term")
def a_cosine_with_itself(torch, sick):
    _, F = begin(torch)

    def loss(z, y):
        other = z if sick else z.flip(0)
        apart = (1 - F.cosine_similarity(z, other)).mean()  # culprit
        return F.cross_entropy(z, y) + apart

    return classifier(torch, loss)


@fault("zero_term")
def a_reconstruction_of_the_input_by_itself(torch, sick):
    nn, F = begin(torch)
    encoder, decoder, x = mlp(nn, 3), nn.Linear(3, 5), noise(torch, 10, 5)

    def loss():
        z = encoder(x)
        back = decoder(z)
        error = F.l1_loss(back if sick else x, back)  # culprit
        return torch.stack([error, 0.1 * z.square().mean()]).sum()

    return train(torch, [encoder, decoder], loss)


@fault("constant_term")
def a_penalty_through_item(torch, sick):
    _, F = begin(torch)

    def loss(z, y):
        size = z.square().mean()
        return F.cross_entropy(z, y) + 0.1 * (size.item() if sick else size)  # culprit

    return classifier(torch, loss)


@fault("constant_term")
def a_perceptual_loss_under_no_grad(torch, sick):
    nn, F = begin(torch)
    model, critic, x = mlp(nn, 5), mlp(nn, 4).requires_grad_(False), noise(torch, 10, 5)

    def loss():
        out = model(x)
        with torch.set_grad_enabled(not sick):
            seen = F.mse_loss(critic(out), critic(x))  # culprit
        return F.l1_loss(out, x) + seen

    return train(torch, model, loss)


@fault("constant_term")
def terms_gathered_in_a_new_tensor(torch, sick):
    _, F = begin(torch)

    def loss(z, y):
        parts = [z[:, at].abs().mean() for at in range(2)]
        extra = torch.tensor(parts) if sick else torch.stack(parts)  # culprit
        return F.cross_entropy(z, y) + extra.mean()

    return classifier(torch, loss)


@fault("zero_gradient")
def the_mean_of_a_softmax(torch, sick):
    def loss(z, y):
        chances = z.softmax(1)  # culprit
        return -(chances if sick else chances[:, 0]).mean()

    return classifier(torch, loss)


@fault("identical_units")
def zeros_before_a_sigmoid(torch, sick):
    nn, F = begin(torch)
    model = nn.Sequential(nn.Linear(5, 6), nn.Sigmoid(), nn.Linear(6, 3))
    for parameter in model.parameters() if sick else ():
        nn.init.zeros_(parameter)  # culprit
    x, y = noise(torch, 10, 5), labels(torch, 3, 10)
    return train(torch, model, lambda: F.cross_entropy(model(x), y), steps=3)


# Numbers that go wrong


@fault("wrong_backward")
def a_slope_with_a_term_missing(torch, sick):
    nn, F = begin(torch)

    class Swish(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x.sigmoid()

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            s = x.sigmoid()
            return grad * (s if sick else s + x * s * (1 - s))

    first, head, x, y = nn.Linear(5, 8), nn.Linear(8, 1), noise(torch, 10, 5), noise(torch, 10, 1)
    model = net(nn, lambda s, x: s.b(Swish.apply(s.a(x))), a=first, b=head)  # culprit
    return train(torch, model, lambda: F.mse_loss(model(x), y))


@fault("wrong_backward")
def gradients_in_the_wrong_order(torch, sick):
    nn, F = begin(torch)

    class Gate(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return a * b

        @staticmethod
        def backward(ctx, grad):
            a, b = ctx.saved_tensors
            return (grad * a, grad * b) if sick else (grad * b, grad * a)

    model, x, y = mlp(nn, 4), noise(torch, 10, 5), noise(torch, 10, 2)
    return train(torch, model, lambda: F.mse_loss(Gate.apply(*model(x).chunk(2, 1)), y))  # culprit


@fault("hidden_overflow")
def a_length_that_overflows(torch, sick):
    nn, F = begin(torch)
    model, x, y = mlp(nn, 16), noise(torch, 10, 5), noise(torch, 10, 16)

    def loss():
        h = 400 * model(x)
        h = h.half() if sick else h
        length = (h * h).sum(1, keepdim=True).sqrt()  # culprit
        return F.mse_loss((h / length).float(), y)

    return train(torch, model, loss, steps=1)


@fault("uninitialised")
def a_bias_of_leftover_memory(torch, sick):
    nn, F = begin(torch)
    leftover = torch.tensor([0.0, 4.5e-41, -2e25, 0.0, 1e-44] if sick else [0.0] * 5)
    shift = nn.Parameter(leftover)  # culprit
    model = net(nn, lambda self, x: self.body(x + self.shift), body=mlp(nn), shift=shift)
    x, y = noise(torch, 10, 5), noise(torch, 10, 1)
    return train(torch, model, lambda: F.mse_loss(model(x), y), steps=1)


@fault("non_finite_value")
def prices_as_they_come(torch, sick):
    nn, F = begin(torch)
    model = nn.Sequential(nn.Linear(5, 8), nn.Linear(8, 1))
    x, y = noise(torch, 10, 5) * (3e4 if sick else 1), noise(torch, 10, 1)
    return train(torch, model, lambda: F.mse_loss(model(x), y), steps=3)  # culprit


@fault("non_finite_grad")
def gaps_in_the_targets_masked_with_where(torch, sick):
    nn, _ = begin(torch)
    model, x, y = mlp(nn), noise(torch, 10, 5), noise(torch, 10, 1)
    y[2] = math.nan

    def loss():
        errors = (model(x) - (y if sick else y.nan_to_num())) ** 2  # culprit
        return torch.where(y.isnan(), 0.0, errors).mean()

    return train(torch, model, loss, steps=1)


@fault("wrong_backward")
def a_sign_that_is_wrong(torch, sick):
    _, F = begin(torch)

    class Decay(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, rate):
            ctx.rate, out = rate, (-rate * x).exp()
            ctx.save_for_backward(out)
            return out

        @staticmethod
        def backward(ctx, grad):
            return (1 if sick else -1) * ctx.rate * ctx.saved_tensors[0] * grad, None

    return classifier(torch, lambda z, y: F.cross_entropy(Decay.apply(z, 0.5), y))  # culprit


@fault("wrong_backward")
def a_relu_whose_mask_is_inverted(torch, sick):

    class Relu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.clamp(min=0)

        @staticmethod
        def backward(ctx, grad):
            return grad * ((ctx.saved_tensors[0] > 0) != sick)

    return classifier(torch, lambda z, y: Relu.apply(z).sum(1).square().mean())  # culprit


@fault("hidden_overflow")
def a_variance_that_overflows(torch, sick):
    nn, F = begin(torch)
    model, x = mlp(nn, 16), noise(torch, 10, 5)

    def loss():
        h = (3000 * model(x)).to(torch.float16 if sick else torch.float32)
        spread = h.var(-1, keepdim=True)  # culprit
        return F.mse_loss((h * (spread + 1e-3) ** -0.5).float(), noise(torch, 10, 16))

    return train(torch, model, loss, steps=1)


@fault("hidden_overflow")
def scores_that_overflow_before_nan_to_num(torch, sick):
    def loss(z, y):
        big = (1e3 * z).half() if sick else z
        squares = big * big  # culprit
        return torch.nan_to_num(squares, posinf=0.0).float().mean()

    return classifier(torch, loss)


@fault("non_finite_value")
def gaps_in_the_targets_multiplied_by_a_mask(torch, sick):
    nn, _ = begin(torch)
    model, x, y = mlp(nn), noise(torch, 10, 5), noise(torch, 10, 1)
    y = torch.tensor([[math.nan], *y.tolist()[1:]])

    def loss():
        known = ~y.isnan()
        return ((model(x) - (y if sick else y.nan_to_num())).abs() * known).sum()  # culprit

    return train(torch, model, loss, steps=1)


@fault("hidden_overflow")
def a_norm_of_half_precision_embeddings(torch, sick):
    nn, _ = begin(torch)
    model, x = mlp(nn, 64), noise(torch, 10, 5)

    def loss():
        h = (200 * model(x)).to(torch.float16 if sick else torch.float32)
        length = torch.einsum("bd,bd->b", h, h).sqrt()  # culprit
        return (h / length[:, None].clamp(min=1e-4)).float()[:, 0].mean()

    return train(torch, model, loss, steps=1)
