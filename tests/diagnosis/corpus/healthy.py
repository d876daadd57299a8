"""Correct programs that look suspicious."""

import copy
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

HEALTHY = []


def healthy(program):
    HEALTHY.append(program)
    return program


# Loops


@healthy
def accumulation(torch):
    nn, F = begin(torch)
    model = mlp(nn)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(4):
        loss = F.mse_loss(model(noise(torch, 4 + step, 5)), noise(torch, 4 + step, 1)) / 2
        yield loss
        loss.backward()
        if step % 2:
            optimizer.step()
            optimizer.zero_grad()


@healthy
def a_gan(torch):
    nn, F = begin(torch)
    maker, judge = mlp(nn, 5, 3), mlp(nn)
    steps = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (judge, maker)]
    for _ in range(2):
        fake = maker(torch.randn(8, 3))
        for optimizer in steps:
            if optimizer is steps[0]:
                real = F.softplus(-judge(noise(torch, 8, 5))).mean()
                loss = real + F.softplus(judge(fake.detach())).mean()
            else:
                loss = F.binary_cross_entropy(judge(fake).sigmoid(), torch.ones(8, 1))
            optimizer.zero_grad()
            yield loss
            loss.backward()
            optimizer.step()


@healthy
def a_critic_with_a_gradient_penalty(torch):
    nn, _ = begin(torch)
    maker, judge = mlp(nn, 5, 3), mlp(nn)

    def loss():
        real, fake = noise(torch, 8, 5), maker(torch.randn(8, 3)).detach()
        between = (0.3 * real + 0.7 * fake).requires_grad_()
        (slopes,) = torch.autograd.grad(judge(between).sum(), between, create_graph=True)
        return judge(fake).mean() - judge(real).mean() + (slopes.norm(dim=1) - 1).square().mean()

    return train(torch, judge, loss)


@healthy
def a_frozen_backbone(torch):
    nn, F = begin(torch)
    model = nn.Sequential(mlp(nn, 5).requires_grad_(False), mlp(nn, 3))
    x, y = noise(torch, 10, 5), labels(torch, 3, 10)
    return train(torch, model[1], lambda: F.cross_entropy(model(x), y))


@healthy
def a_linear_probe(torch):
    nn, F = begin(torch)
    encoder, probe, x, y = mlp(nn, 6), nn.Linear(6, 3), noise(torch, 10, 5), labels(torch, 3, 10)
    return train(torch, probe, lambda: F.cross_entropy(probe(encoder(x).detach()), y))


@healthy
def adapters_that_start_at_zero(torch):
    nn, F = begin(torch)
    base, down, up = mlp(nn, 3).requires_grad_(False), nn.Linear(5, 2), nn.Linear(2, 3)
    nn.init.zeros_(up.weight)
    nn.init.zeros_(up.bias)
    x, y = noise(torch, 10, 5), labels(torch, 3, 10)

    def loss():
        logits, reference = base(x) + up(down(x)), base(x).softmax(1)
        drift = F.kl_div(logits.log_softmax(1), reference, reduction="batchmean")
        return F.cross_entropy(logits, y) + 0.1 * drift + up.weight.square().sum()

    return train(torch, [down, up], loss, steps=3)


@healthy
def an_averaged_teacher(torch):
    nn, F = begin(torch)
    student, x, y = mlp(nn, 3), noise(torch, 10, 5), labels(torch, 3, 10)
    teacher = copy.deepcopy(student)

    def loss():
        with torch.no_grad():
            for slow, fast in zip(teacher.parameters(), student.parameters()):
                slow.lerp_(fast, 0.1)
            taught = teacher(x).softmax(1)
        logits = student(x)
        return F.cross_entropy(logits, y) + F.mse_loss(logits.softmax(1), taught)

    return train(torch, student, loss, steps=3)


@healthy
def a_pull_towards_the_first_weights(torch):
    nn, F = begin(torch)
    model, x, y = mlp(nn), noise(torch, 10, 5), noise(torch, 10, 1)
    first = [p.detach().clone() for p in model.parameters()]

    def loss():
        drift = sum((p - p0).square().sum() for p, p0 in zip(model.parameters(), first))
        return F.mse_loss(model(x), y) + drift

    return train(torch, model, loss, steps=3)


@healthy
def warm_up_from_zero(torch):
    nn, F = begin(torch)
    encoder, decoder, prior, x = mlp(nn, 4), mlp(nn, 5, 2), mlp(nn, 2), noise(torch, 10, 5)

    def loss():
        mean, log_var = encoder(x).chunk(2, 1)
        z = mean + (log_var / 2).exp() * torch.randn(10, 2)
        divergence = ((mean - prior(x)).square() + log_var.exp() - log_var - 1).mean()
        return F.mse_loss(decoder(z), x) + 0.0 * divergence

    return train(torch, [encoder, decoder, prior], loss)


@healthy
def truncation_with_a_learnt_start(torch):
    nn, F = begin(torch)

    def forward(self, x, state):
        start = self.start.expand(1, 3, 6).contiguous(), torch.zeros(1, 3, 6)
        out, state = self.lstm(x, state or start)
        return self.head(out), state

    start = nn.Parameter(torch.zeros(1, 1, 6))
    model = net(nn, forward, lstm=nn.LSTM(5, 6), head=nn.Linear(6, 1), start=start)
    optimizer, state = torch.optim.SGD(model.parameters(), lr=0.1), None
    for chunk in noise(torch, 3, 4, 3, 5):
        out, state = model(chunk, state)
        loss = F.mse_loss(out, chunk[..., :1])
        optimizer.zero_grad()
        yield loss
        loss.backward()
        optimizer.step()
        state = tuple(each.detach() for each in state)


@healthy
def layers_trained_one_at_a_time(torch):
    nn, F = begin(torch)

    class Layer(nn.Linear):
        def forward(self, x):
            return F.linear(F.normalize(x, dim=1), self.weight, self.bias).relu()

    x = noise(torch, 10, 5)
    for layer in (layers := [Layer(5, 8), Layer(8, 8), Layer(8, 8)]):
        yield from train(torch, layer, lambda f=layer, x=x: F.softplus(2 - f.forward(x)).mean())
        x = layer.forward(x).detach()
    del layers


@healthy
def updates_by_hand(torch):
    w, b = torch.zeros(5, 3, requires_grad=True), torch.zeros(3, requires_grad=True)
    x, y = noise(torch, 10, 5), labels(torch, 3, 10)
    for _ in range(2):
        loss = -(x @ w + b).log_softmax(1)[torch.arange(10), y].mean()
        yield loss
        loss.backward()
        with torch.no_grad():
            for each in (w, b):
                each -= 0.1 * each.grad
                each.grad.zero_()


@healthy
def idle_experts(torch):
    nn, F = begin(torch)

    def forward(self, x):
        gates = (self.gate(x) + torch.tensor([0.0, 0.0, -9.0])).softmax(-1)
        top = gates * F.one_hot(gates.argmax(-1), 3)
        return sum(top[:, at, None] * expert(x) for at, expert in enumerate(self.experts))

    experts = nn.ModuleList(mlp(nn) for _ in range(3))
    model = net(nn, forward, gate=nn.Linear(5, 3), experts=experts)
    return train(torch, model, lambda: F.mse_loss(model(noise(torch, 10, 5)), noise(torch, 10, 1)))


@healthy
def proximal_policy_optimisation(torch):
    nn, F = begin(torch)
    model, x, actions = mlp(nn, 4), noise(torch, 10, 5), labels(torch, 3, 10)
    with torch.no_grad():
        old = model(x)[:, :3].log_softmax(1)

    def loss():
        out = model(x)
        logp, value, returns = out[:, :3].log_softmax(1), out[:, 3], noise(torch, 10)
        ratio = (logp - old).gather(1, actions[:, None]).squeeze(1).exp()
        drift = (old.exp() * (old - logp)).sum(1).mean()
        gain = returns - value.detach()
        entropy = -(logp.exp() * logp).sum(1).mean()
        return -(ratio * gain).mean() + F.mse_loss(value, returns) + drift - 0.01 * entropy

    return train(torch, model, loss, steps=3)


@healthy
def a_disabled_term_and_an_unused_head(torch):
    nn, F = begin(torch)
    model, spare, x, y = mlp(nn, 3), nn.Linear(5, 2), noise(torch, 10, 5), labels(torch, 3, 10)

    def loss():
        keep = sum(p.sum() for p in spare.parameters()) * 0
        return F.cross_entropy(model(x), y) + keep + torch.zeros(()) * spare(x).abs().mean()

    return train(torch, [model, spare], loss)


@healthy
def a_latent_that_is_optimised(torch):
    nn, F = begin(torch)
    model, z = mlp(nn, 3).requires_grad_(False), nn.Parameter(noise(torch, 4, 5))
    for _ in range(3):
        loss = F.mse_loss(model(2 * z), noise(torch, 4, 3))
        yield loss
        loss.backward()
        z.data -= 0.1 * z.grad
        z.grad = None


@healthy
def a_frozen_reservoir_and_a_sampler(torch):
    nn, F = begin(torch)
    cell, head, x = nn.GRUCell(5, 6), nn.Linear(6, 1), noise(torch, 4, 3, 5)

    def loss():
        h = torch.zeros(3, 6)
        with torch.no_grad():
            for step in x:
                h = cell(step, h).detach()
        return F.mse_loss(head(h), noise(torch, 3, 1))

    return train(torch, head, loss)


# Losses


@healthy
def logits_that_happen_to_look_like_probabilities(torch):
    nn, F = begin(torch)
    model, x, y = nn.Linear(5, 1), 0.1 * noise(torch, 20, 5), labels(torch, 2, 20, 1).float()
    nn.init.constant_(model.bias, 0.5)
    return train(torch, model, lambda: F.binary_cross_entropy_with_logits(0.9 * model(x), y))


@healthy
def logits_that_start_as_one_over_the_classes(torch):
    nn, F = begin(torch)
    model, x, y = nn.Linear(5, 4), noise(torch, 10, 5), labels(torch, 4, 10)
    nn.init.zeros_(model.weight)
    nn.init.constant_(model.bias, 0.25)
    return train(torch, model, lambda: F.cross_entropy(model(x), y))


@healthy
def soft_capped_logits(torch):
    return classifier(torch, lambda z, y: begin(torch)[1].cross_entropy(30 * (z / 30).tanh(), y))


@healthy
def log_probabilities_as_logits(torch):
    return classifier(torch, lambda z, y: begin(torch)[1].cross_entropy(z.log_softmax(1), y))


@healthy
def a_focal_loss(torch):
    _, F = begin(torch)

    def loss(z, y):
        chance = -F.nll_loss(z.softmax(1), y, reduction="none")
        focal = F.nll_loss((1 - z.softmax(1)) ** 2 * z.log_softmax(1), y)
        return focal - ((1 - chance) * chance.log()).mean()

    return classifier(torch, loss)


@healthy
def cross_entropy_in_two_parts(torch):
    _, F = begin(torch)
    return classifier(torch, lambda z, y: F.nll_loss(z, y) + z.logsumexp(1).mean())


@healthy
def a_divergence_with_its_constant_part(torch):
    def loss(z, y):
        sharp = (2 * z).softmax(1).detach()
        return (sharp * sharp.log()).sum() - (sharp * z.log_softmax(1)).sum()

    return classifier(torch, loss)


@healthy
def a_surrogate_that_reports_another_value(torch):
    def loss(z, y):
        smooth = torch.nn.functional.cross_entropy(z, y)
        return smooth + ((z.argmax(1) != y).float().mean() - smooth).detach()

    return classifier(torch, loss)


@healthy
def a_ratio_that_starts_at_one(torch):
    def loss(z, y):
        logp = z.log_softmax(1).gather(1, y[:, None])[:, 0]
        ratio, gain = (logp - logp.detach()).exp(), noise(torch, 10)
        gain = gain - gain.mean()
        return -torch.minimum(ratio * gain, ratio.clamp(0.8, 1.2) * gain).mean() + z.var()

    return classifier(torch, loss)


@healthy
def a_limit_that_is_never_reached(torch):
    _, F = begin(torch)
    return classifier(torch, lambda z, y: F.cross_entropy(z, y) + (z.abs() - 50).relu().mean())


@healthy
def a_relu_before_global_pooling(torch):
    nn, F = begin(torch)
    model = nn.Sequential(nn.Conv2d(2, 3, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    x, y = noise(torch, 6, 2, 4, 4), labels(torch, 3, 6)
    return train(torch, model, lambda: F.cross_entropy(model(x), y))


@healthy
def contrastive_in_both_directions(torch):
    nn, F = begin(torch)
    left, right, x, own = mlp(nn, 8), mlp(nn, 8), noise(torch, 6, 5), torch.arange(6)

    def loss():
        a, b = (F.normalize(each(x).sigmoid(), dim=1) for each in (left, right))
        alike = a @ b.T
        also = F.cosine_similarity(a[:, None], b[None], dim=-1)
        columns = F.nll_loss(alike.log_softmax(0), own) - alike.log_softmax(0).diagonal().mean()
        return F.cross_entropy(alike, own) + columns + F.cross_entropy(also, own)

    return train(torch, [left, right], loss)


@healthy
def a_ranking_of_a_list(torch):
    nn, F = begin(torch)
    model, x, wanted = mlp(nn, 2), noise(torch, 10, 5), noise(torch, 10, 2).softmax(0)
    return train(torch, model, lambda: F.kl_div(model(x).log_softmax(0), wanted, reduction="sum"))


@healthy
def samples_in_columns(torch):
    nn, F = begin(torch)
    model = net(nn, lambda self, x: (self.w @ x).softmax(0), w=nn.Parameter(noise(torch, 3, 5)))
    x, y = noise(torch, 5, 10), F.one_hot(labels(torch, 3, 10), 3).T
    return train(torch, model, lambda: -(y * model(x).log()).mean())


@healthy
def pixels_from_zero_to_one(torch):
    nn, F = begin(torch)
    model, x = mlp(nn, 5), labels(torch, 2, 10, 5) + 0.05 * noise(torch, 10, 5)
    return train(torch, model, lambda: F.mse_loss(model(x).sigmoid(), x))


@healthy
def bytes_for_pixels_with_a_small_rate(torch):
    nn, F = begin(torch)
    model, x, y = nn.Linear(5, 3), labels(torch, 256, 10, 5).float(), labels(torch, 3, 10)
    return train(torch, model, lambda: F.cross_entropy(model(x), y), lr=1e-6)


@healthy
def an_inverse_degree_that_is_masked(torch):
    nn, F = begin(torch)
    model, x, links = mlp(nn, 3), noise(torch, 6, 5), torch.ones(6, 6).tril(-1)

    def loss():
        scale = links.sum(1) ** -0.5
        scale[scale.isinf()] = 0
        return F.cross_entropy((scale[:, None] * links) @ model(x), labels(torch, 3, 6))

    return train(torch, model, loss)


@healthy
def a_mixture_of_softmaxes(torch):
    _, F = begin(torch)

    def loss(z, y):
        mixed = 0.5 * z.softmax(1) + 0.5 * (2 * z).softmax(1)
        return F.nll_loss((mixed + 1e-8).log(), y) + F.cross_entropy(mixed.log(), y)

    return classifier(torch, loss)


@healthy
def evidence_that_is_positive(torch):
    _, F = begin(torch)

    def loss(z, y):
        alpha = F.relu(z) + 1
        return F.nll_loss((alpha / alpha.sum(1, keepdim=True)).log(), y) + F.cross_entropy(
            z.exp(), y
        )

    return classifier(torch, loss)


@healthy
def prototypes_and_margins(torch):
    nn, F = begin(torch)
    model, x, y = mlp(nn, 4), noise(torch, 10, 5), labels(torch, 3, 10)

    def loss():
        z = model(x).relu()
        cosine = F.normalize(z + 0.1, dim=1) @ F.normalize(z[:3] + 0.1, dim=1).T
        margin = (cosine.clamp(-0.99, 0.99).acos() + 0.3 * F.one_hot(y, 3)).cos()
        near = -(z[:, None] - z[None, :3]).square().sum(-1)
        return (
            F.cross_entropy(8 * margin, y)
            + F.cross_entropy(near, y)
            + F.cross_entropy(cosine.clamp(min=0) * 9, y)
        )

    return train(torch, model, loss)


@healthy
def a_router_that_renormalises_its_best(torch):
    nn, F = begin(torch)
    gate, experts, x = nn.Linear(5, 4), nn.Linear(5, 4), noise(torch, 10, 5)

    def loss():
        outs, chances = experts(x), gate(x).softmax(1)
        best, which = chances.topk(2, dim=1)
        out = (best.softmax(1) * outs.gather(1, which)).sum(1)
        load = F.one_hot(which, 4).float().mean((0, 1))
        return F.mse_loss(out, noise(torch, 10)) + (load * chances.mean(0)).sum()

    return train(torch, [gate, experts], loss)


@healthy
def a_bound_with_a_score_function(torch):
    def loss(z, y):
        logq = z.log_softmax(1).gather(1, y[:, None]).squeeze(1)
        reward = noise(torch, 10) - logq.detach()
        return -(reward * logq).mean() + logq.detach().mean()

    return classifier(torch, loss)


@healthy
def a_lagrangian_and_balanced_terms(torch):
    _, F = begin(torch)

    def loss(z, y):
        a, b = F.cross_entropy(z, y), z.square().mean()
        peak = z.max().detach()
        return a / a.detach() + b * (a / b).detach() + peak + (z - peak).exp().mean().log()

    return classifier(torch, loss)


@healthy
def hard_samples_weighted_by_a_softmax(torch):
    _, _ = begin(torch)

    def loss(z, y):
        errors = (z - noise(torch, 10, 4)).square()
        return (errors.softmax(0) * errors).sum(0).mean() + (z.softmax(0) * z).sum()

    return classifier(torch, loss)


@healthy
def a_dice_loss_of_one_image(torch):
    nn, F = begin(torch)
    model, x = nn.Conv1d(2, 3, 1), noise(torch, 2, 7)
    wanted = F.one_hot(labels(torch, 3, 7), 3).T
    return train(torch, model, lambda: 1 - (model(x).softmax(0) * wanted).mean())


@healthy
def a_positive_scale_and_a_bounded_action(torch):
    _, F = begin(torch)

    def loss(z, y):
        spread, target = F.softplus(z[:, :2]), noise(torch, 10, 2)
        return (
            F.mse_loss(spread, target.abs())
            + F.mse_loss(z.relu(), noise(torch, 10, 4).relu())
            + (spread - target).square().mean() * 0.0
        )

    return classifier(torch, loss)


@healthy
def redundancy_between_features(torch):
    nn, F = begin(torch)
    model, x = mlp(nn, 6), noise(torch, 10, 5)

    def loss():
        a, b = (F.normalize(model(each), dim=0) for each in (x, x + 0.1))
        return (a.T @ b - torch.eye(6)).square().sum() + (1 - (a * b).sum(0)).square().mean()

    return train(torch, model, loss)


# Samples that meet on purpose


@healthy
def batch_norm_also_by_hand(torch):
    nn, F = begin(torch)
    body = nn.Sequential(nn.Conv1d(5, 6, 1), nn.BatchNorm1d(6), nn.ReLU())
    gru, head = nn.GRU(6, 4, batch_first=True), nn.Linear(4, 3)
    x, y = noise(torch, 4, 5, 7), labels(torch, 3, 4)

    def loss():
        h = gru(body(x).transpose(1, 2))[0]
        h = (h - h.mean((0, 1))) / h.std((0, 1))
        return F.cross_entropy(head((0.7 * h + 0.3 * h[[3, 0, 1, 2]])[:, -1]), y)

    return train(torch, [body, gru, head], loss)


@healthy
def time_first(torch):
    nn, F = begin(torch)
    block, lstm, head = nn.TransformerEncoderLayer(6, 2, 8), nn.LSTM(6, 4), nn.Linear(4, 1)

    def loss():
        total = 0
        for shape in [(5, 3), (4, 4), (5, 1), (5,)]:
            out = head(lstm(block(noise(torch, *shape, 6)))[0])
            total = total + out.squeeze(-1).square().mean() + out[-1].abs().mean()
        return total + F.mse_loss(out.reshape(-1, 1), noise(torch, 5, 1))

    return train(torch, [block, lstm, head], loss, steps=1)


@healthy
def attention_over_a_bag(torch):
    nn, F = begin(torch)
    embed, score, head, x = nn.Linear(5, 6), nn.Linear(6, 2), nn.Linear(6, 1), noise(torch, 9, 5)

    def loss():
        h = embed(x)
        return F.mse_loss(head(score(h).softmax(0).T @ h), noise(torch, 2, 1))

    return train(torch, [embed, score, head], loss)


@healthy
def attention_over_a_graph(torch):
    nn, F = begin(torch)
    embed, head, x, y = nn.Linear(5, 6), nn.Linear(6, 3), noise(torch, 7, 5), labels(torch, 3, 7)

    def loss():
        h = embed(x).view(7, 2, 3).transpose(0, 1)
        mixed = (h @ h.mT).softmax(-1) @ h
        return F.cross_entropy(head(mixed.transpose(0, 1).reshape(7, 6)), y)

    return train(torch, [embed, head], loss)


@healthy
def frames_folded_into_the_batch(torch):
    nn, F = begin(torch)
    conv, gru, head = nn.Conv2d(1, 4, 3), nn.GRU(16, 4), nn.Linear(4, 3)
    x, y = noise(torch, 4, 4, 1, 4, 4), labels(torch, 3, 4)

    def loss():
        frames = conv(x.transpose(0, 1).reshape(16, 1, 4, 4))
        shuffled = frames.view(16, 2, 2, 2, 2).transpose(1, 2).reshape(16, 4, 2, 2)
        return F.cross_entropy(head(gru(shuffled.view(4, 4, 16))[0][-1]), y)

    return train(torch, [conv, gru, head], loss)


@healthy
def heads_and_tokens_of_equal_sizes(torch):
    nn, F = begin(torch)
    conv, mixer, head = nn.Conv2d(1, 4, 3), nn.Linear(4, 4), nn.Linear(4, 4)
    x, y = noise(torch, 2, 1, 4, 4), labels(torch, 4, 8)

    def loss():
        tokens = mixer(conv(x).flatten(2)).permute(2, 0, 1).contiguous()
        q = tokens.view(4, 4, 2).transpose(0, 1)
        mixed = ((q @ q.mT).softmax(-1) @ q).transpose(0, 1).reshape(4, 2, 4)
        return F.cross_entropy(head(mixed).view(-1, 4), y)

    return train(torch, [conv, mixer, head], loss)


@healthy
def a_softmax_by_hand_with_its_maximum(torch):
    def mix(self, h):
        scores = h @ h.mT / 6
        grown = (scores - scores.amax(-1, keepdim=True)).exp() * torch.ones(7, 7).tril()
        return h + grown / grown.sum(-1, keepdim=True) @ h

    return language_model(torch, mix)


@healthy
def a_copy_task_with_an_encoder(torch):
    nn, F = begin(torch)
    embed, head = nn.Embedding(11, 6), nn.Linear(6, 11)
    model, text = nn.Transformer(6, 2, 1, 1, 8, batch_first=True), labels(torch, 11, 3, 8)
    mask = nn.Transformer.generate_square_subsequent_mask(7)

    def loss():
        out = head(model(embed(text), embed(text[:, :-1]), tgt_mask=mask))
        return F.cross_entropy(out.reshape(-1, 11), text[:, 1:].reshape(-1))

    return train(torch, [embed, model, head], loss, steps=1)


@healthy
def a_shift_inside_the_model(torch):
    _, F = begin(torch)

    def mix(self, h):
        h = F.pad(h, (0, 0, 1, 0))[:, :-1]
        return F.scaled_dot_product_attention(h, h, h, is_causal=True)

    def loss(model, text):
        return F.cross_entropy(model(text).flatten(0, 1), text.flatten())

    return language_model(torch, mix, loss)


@healthy
def a_prefix_that_sees_itself(torch):
    _, F = begin(torch)

    def mix(self, h):
        allowed = torch.ones(7, 7).tril().bool()
        allowed[:, :6] = True
        return F.scaled_dot_product_attention(h, h, h, allowed)

    def loss(model, text):
        each = F.cross_entropy(model(text[:, :-1]).transpose(1, 2), text[:, 1:], reduction="none")
        return (each * (torch.arange(7) >= 5)).mean()

    return language_model(torch, mix, loss)


@healthy
def pairs_above_the_diagonal(torch):
    nn, _ = begin(torch)
    model, x = mlp(nn, 4), noise(torch, 6, 5)

    def loss():
        alike = (model(x) @ model(x).T).softmax(-1)
        return (alike * torch.ones(6, 6).triu(1)).sum()

    return train(torch, model, loss)


@healthy
def grids_of_anchors_and_patches(torch):
    nn, F = begin(torch)
    conv, embed, x = nn.Conv2d(3, 12, 1), nn.Linear(12, 3), noise(torch, 4, 3, 4, 4)

    def loss():
        boxes = conv(x).view(4, 3, 4, 4, 4).permute(0, 1, 3, 4, 2).reshape(-1, 4)
        patches = x.reshape(4, 3, 2, 2, 2, 2).permute(0, 2, 4, 3, 5, 1).reshape(4, 4, 12)
        back = embed(patches).transpose(1, 2).reshape(4, 3, 2, 2)
        groups = conv(x).reshape(8, 6, 16).reshape(4, 12, 4, 4)
        return (
            groups.mean((1, 2, 3)).square().mean()
            + F.cross_entropy(boxes, labels(torch, 4, 192))
            + F.mse_loss(back, x[..., :2, :2])
        )

    return train(torch, [conv, embed], loss)


@healthy
def several_crops_and_choices_for_each_sample(torch):
    nn, F = begin(torch)
    gru, head, x = nn.GRU(5, 4, batch_first=True), nn.Linear(4, 1), noise(torch, 3, 2, 6, 5)

    def loss():
        h = gru(x.view(6, 6, 5))[0].reshape(3, 12, 4).view(3, 2, 6, 4).mean(2)
        return F.cross_entropy(head(h).view(-1, 2), labels(torch, 2, 3))

    return train(torch, [gru, head], loss)


@healthy
def a_document_of_sentences(torch):
    nn, F = begin(torch)
    words, lines, head = nn.GRU(5, 4, batch_first=True), nn.LSTM(4, 4), nn.Linear(4, 3)
    x, y = noise(torch, 6, 6, 5), labels(torch, 3, 6)

    def loss():
        each = words(x)[0].mean(1)
        return F.cross_entropy(head(lines(each[:, None])[0][:, 0]), y)

    return train(torch, [words, lines, head], loss)


@healthy
def queries_that_share_one_memory(torch):
    nn, F = begin(torch)
    attend, head = nn.MultiheadAttention(6, 2), nn.Linear(6, 1)
    x, memory = noise(torch, 4, 4, 6), noise(torch, 4, 1, 6)

    def loss():
        keys = memory.expand(4, 4, 6)
        return F.mse_loss(head(attend(x, keys, keys)[0][0]), noise(torch, 4, 1))

    return train(torch, [attend, head], loss)


@healthy
def an_ensemble_over_one_sequence(torch):
    nn, F = begin(torch)
    gru, head, x = nn.GRU(5, 4), nn.Linear(4, 1), noise(torch, 6, 3, 5)
    return train(torch, [gru, head], lambda: F.mse_loss(head(gru(x)[0]).squeeze(-1), x[..., 0]))


@healthy
def attention_in_both_directions_by_two_masks(torch):
    nn, _ = begin(torch)
    project, x = nn.Linear(5, 4), noise(torch, 3, 6, 5)

    def loss():
        h = project(x)
        scores, past = h @ h.mT, torch.ones(6, 6).tril()
        both = (scores * past + 0.5 * scores * (1 - past)).softmax(-1) @ h
        linear = ((h.exp() @ h.exp().mT) * past) @ h
        return both.square().mean() + linear.mean()

    return train(torch, project, loss)


@healthy
def a_masked_language_model(torch):
    nn, F = begin(torch)

    def loss(model, text):
        hidden = torch.arange(8) % 3 == 0
        return F.cross_entropy(model(text.masked_fill(hidden, 0)).flatten(0, 1), text.flatten())

    block = nn.TransformerEncoderLayer(6, 2, 8, batch_first=True)
    return language_model(torch, lambda self, h: self.block(h), loss, block=block)


@healthy
def an_autoencoder_of_text(torch):
    nn, F = begin(torch)

    def mix(self, h):
        code = self.encode(h)[1]
        return self.decode(F.pad(h, (0, 0, 1, 0))[:, :-1], code)[0]

    def loss(model, text):
        return F.cross_entropy(model(text).flatten(0, 1), text.flatten())

    parts = {name: nn.GRU(6, 6, batch_first=True) for name in ("encode", "decode")}
    return language_model(torch, mix, loss, **parts)


@healthy
def a_variational_autoencoder_of_text(torch):
    nn, _ = begin(torch)

    def mix(self, h):
        code = self.encode(h)[1]
        return self.decode(h, code + torch.randn_like(code))[0]

    parts = {name: nn.GRU(6, 6, batch_first=True) for name in ("encode", "decode")}
    return language_model(torch, mix, **parts)


@healthy
def a_bigram_model_with_batch_norm_by_hand(torch):
    def mix(self, h):
        rows = h.reshape(-1, 6)
        return ((rows - rows.mean(0)) / rows.std(0)).view(3, 7, 6)

    return language_model(torch, mix)


# Gradients that are not derivatives, on purpose


def _custom(torch, forward, backward):
    nn, F = begin(torch)

    class Odd(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, grad):
            return backward(grad, *ctx.saved_tensors)

    first, head, x, y = nn.Linear(5, 8), nn.Linear(8, 1), noise(torch, 10, 5), noise(torch, 10, 1)
    return train(torch, [first, head], lambda: F.mse_loss(head(Odd.apply(first(x))), y), steps=1)


@healthy
def straight_through_estimators(torch):
    yield from _custom(torch, lambda x: (4 * x).round() / 4, lambda grad, x: grad)
    yield from _custom(torch, lambda x: x.clamp(-0.5, 0.5), lambda grad, x: grad)
    yield from _custom(torch, lambda x: x.sign() * x.abs().mean(), lambda g, x: g * (x.abs() < 1))
    yield from _custom(torch, lambda x: torch.bernoulli(x.sigmoid()), lambda grad, x: grad)


@healthy
def a_surrogate_for_a_spike(torch):
    return _custom(torch, lambda x: (x > 0).to(x.dtype), lambda g, x: g / (1 + x.abs()) ** 2)


@healthy
def a_gradient_that_is_reversed_or_clipped(torch):
    yield from _custom(torch, lambda x: x.view_as(x), lambda grad, x: -0.3 * grad)
    yield from _custom(torch, lambda x: x.clone(), lambda grad, x: grad.clamp(-1e-3, 1e-3))


@healthy
def a_kink_and_a_slope_from_half_precision(torch):
    yield from _custom(torch, lambda x: x.abs(), lambda grad, x: grad * x.sign())
    yield from _custom(torch, torch.sin, lambda grad, x: grad * x.half().to(x.dtype).cos())


@healthy
def a_codebook(torch):
    nn, F = begin(torch)
    encoder, decoder, book = mlp(nn, 3), mlp(nn, 5, 3), nn.Embedding(6, 3)
    x = noise(torch, 10, 5)

    def loss():
        z = encoder(x)
        code = book(torch.cdist(z, book.weight).argmin(1))
        commitment = F.mse_loss(z, code.detach()) + F.mse_loss(code, z.detach())
        return F.mse_loss(decoder(z + (code - z).detach()), x) + commitment

    return train(torch, [encoder, decoder, book], loss)


@healthy
def constant_weights_that_do_no_harm(torch):
    nn, F = begin(torch)
    model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 8), nn.Linear(8, 9))
    nn.init.constant_(model[0].weight, 0.1)
    nn.init.zeros_(model[3].weight)
    x, y = noise(torch, 10, 5), labels(torch, 2, 10)
    return train(torch, model, lambda: F.cross_entropy(model(x), y), steps=3)


@healthy
def a_mask_of_the_lowest_number(torch):
    def mix(self, h):
        lowest = torch.full((7, 7), torch.finfo(torch.float32).min).triu(1)
        return (h @ h.mT / math.sqrt(6) + lowest + lowest).softmax(-1) @ h

    return language_model(torch, mix)


@healthy
def gates_and_norms_that_start_at_zero(torch):
    nn, F = begin(torch)

    def forward(self, x):
        x = x + self.gain * self.a(x)
        return x + self.norm(self.b(x)) + self.zero(self.c(x))

    parts = {name: mlp(nn, 5) for name in "abc"} | {
        "zero": nn.Linear(5, 5),
        "norm": nn.LayerNorm(5),
    }
    model = net(nn, forward, gain=nn.Parameter(torch.zeros(1)), **parts)
    for each in (model.norm.weight, *model.zero.parameters()):
        nn.init.zeros_(each)
    head, x = nn.Linear(5, 1), noise(torch, 10, 5)
    return train(torch, [model, head], lambda: F.mse_loss(head(model(x)), x[:, :1]))


@healthy
def a_pooled_sum_of_a_zero_layer(torch):
    nn, F = begin(torch)
    gate, head, x = nn.Linear(5, 4), nn.Linear(5, 1), noise(torch, 10, 5)
    nn.init.zeros_(gate.weight)
    nn.init.zeros_(gate.bias)
    return train(
        torch, [gate, head], lambda: F.mse_loss(head(x + gate(x) @ noise(torch, 4, 5)), x[:, :1])
    )


@healthy
def a_softmax_and_a_solver_by_hand(torch):
    yield from _custom(
        torch,
        lambda x: x.softmax(1),
        lambda g, x: (p := x.softmax(1)) * (g - (g * p).sum(1, keepdim=True)),
    )
    yield from _custom(torch, lambda x: x.exp(), lambda g, x: g * x.clamp(max=15).exp())
    yield from _custom(torch, lambda x: x + 0.1 * torch.randn_like(x), lambda g, x: g)
    yield from _custom(torch, lambda x: x * (x.abs() >= x.abs().median()), lambda g, x: g)
    yield from _custom(torch, lambda x: x.half().to(x.dtype), lambda g, x: g)
    yield from _custom(
        torch, lambda x: (x * 127 / x.abs().max()).round() * x.abs().max() / 127, lambda g, x: g
    )


@healthy
def time_first_with_a_weight_for_each_step(torch):
    nn, F = begin(torch)
    rnn, head, x, y = nn.RNN(2, 4), nn.Linear(4, 2), noise(torch, 6, 3, 2), labels(torch, 2, 5, 3)

    def loss():
        out, weights = head(rnn(x[:-1])[0]), 0.9 ** torch.arange(5.0)
        errors = F.cross_entropy(out.flatten(0, 1), y.flatten(), reduction="none").view(5, 3)
        return (errors.mean(1) * weights).sum() + ((out - x[1:]).square().mean((1, 2)) @ weights)

    return train(torch, [rnn, head], loss)
