"""Training loops that look suspicious and are right. Each takes the framework, adept or torch."""

import copy
import itertools

import numpy as np

STEPS = 12
LOOPS = {}


def loop(function):
    def seeded(torch):
        torch.manual_seed(0)
        return function(torch, torch.nn, torch.nn.functional)

    LOOPS[function.__name__] = seeded
    return function


def noise(torch, seed, *shape):
    return torch.tensor(np.random.RandomState(seed).standard_normal(shape).astype(np.float32))


def regression(torch, count=32):
    x = noise(torch, 1, count, 4)
    return x, x[:, :1] - 0.5 * x[:, 1:2] + 0.1 * noise(torch, 2, count, 1)


def classes(torch, count=32):
    x = noise(torch, 1, count, 4)
    return x, x[:, :3].argmax(dim=1)


def mlp(nn, inputs=4, outputs=1, width=16):
    return nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, outputs))


def with_modes(nn, outputs=1):
    hidden = nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2)
    return nn.Sequential(*hidden, nn.Linear(16, outputs))


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def sgd(torch, *modules, lr=0.05, **settings):
    return torch.optim.SGD([p for each in modules for p in each.parameters()], lr=lr, **settings)


@loop
def accumulation(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)
    for step in range(22):
        rows = slice(step % 4 * 8, step % 4 * 8 + 8)
        (F.mse_loss(model(x[rows]), y[rows]) / 4).backward()
        if step % 4 == 3:
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)


@loop
def one_step_after_many_passes(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)
    for row in range(STEPS):
        F.mse_loss(model(x[row]), y[row]).backward()
    optimizer.step()


@loop
def accumulation_by_hand(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    for step in range(STEPS):
        F.mse_loss(model(x), y).backward()
        if step % 3 == 2:
            for p in model.parameters():
                p.data.sub_(0.02 * p.grad.data)
                p.grad.data.zero_()


@loop
def gan(torch, nn, F):
    real, maker, judge = noise(torch, 1, 32, 4) + 1, with_modes(nn, 4), mlp(nn)
    making, judging = sgd(torch, maker), sgd(torch, judge)
    for _ in range(STEPS):
        fake = maker(torch.randn(32, 4))
        judge.zero_grad()
        F.softplus(-judge(real)).mean().backward()
        F.softplus(judge(fake.detach())).mean().backward()
        judging.step()
        maker.zero_grad()
        F.softplus(-judge(fake)).mean().backward()
        making.step()
    with torch.no_grad():
        maker(torch.randn(8, 4))


@loop
def wasserstein_gan(torch, nn, F):
    real, maker, judge = noise(torch, 1, 32, 4) + 1, with_modes(nn, 4), mlp(nn)
    making, judging = sgd(torch, maker), torch.optim.RMSprop(judge.parameters(), lr=0.005)
    for step in range(STEPS):
        with torch.no_grad():
            fake = maker(torch.randn(32, 4))
        descend(judging, judge(fake).mean() - judge(real).mean())
        for p in judge.parameters():
            p.data.clamp_(-0.3, 0.3)
        if step % 5 == 4:
            descend(making, -judge(maker(torch.randn(32, 4))).mean())


@loop
def gradient_penalty(torch, nn, F):
    real, judge = noise(torch, 1, 32, 4) + 1, mlp(nn)
    optimizer = sgd(torch, judge, lr=0.01)
    for _ in range(STEPS):
        fake = torch.randn(32, 4)
        between = ((real + fake) / 2).requires_grad_()
        (slope,) = torch.autograd.grad(judge(between).sum(), between, create_graph=True)
        penalty = (slope.norm(dim=1) - 1).pow(2).mean()
        descend(optimizer, judge(fake).mean() - judge(real).mean() + penalty)


@loop
def frozen_backbone(torch, nn, F):
    x, labels = classes(torch)
    model = nn.Sequential(with_modes(nn, 16).requires_grad_(False), nn.Linear(16, 3))
    optimizer = sgd(torch, model)
    for _ in range(4):
        model.train()
        model[0].eval()
        for _ in range(3):
            descend(optimizer, F.cross_entropy(model(x), labels))
        model.eval()
        with torch.no_grad():
            (model(x).argmax(dim=1) == labels).float().mean().item()


@loop
def backbone_left_out_of_the_optimizer(torch, nn, F):
    (x, labels), backbone, head = classes(torch), mlp(nn, 4, 16), nn.Linear(16, 3)
    optimizer = sgd(torch, head)
    for _ in range(STEPS):
        descend(optimizer, F.cross_entropy(head(backbone(x)), labels))


@loop
def linear_probe(torch, nn, F):
    (x, labels), backbone, head = classes(torch), with_modes(nn, 16).eval(), nn.Linear(16, 3)
    optimizer = sgd(torch, head)
    for _ in range(STEPS):
        with torch.no_grad():
            features = backbone(x)
        descend(optimizer, F.cross_entropy(head(features), labels))


@loop
def unfreezing_later(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model[2])
    model[0].requires_grad_(False)
    for step in range(STEPS):
        if step == 6:
            model[0].requires_grad_(True)
            optimizer.add_param_group({"params": model[0].parameters()})
        descend(optimizer, F.mse_loss(model(x), y))


@loop
def adapter_from_zero(torch, nn, F):
    (x, y), base = regression(torch), mlp(nn).requires_grad_(False)
    down, up = nn.Linear(4, 2, bias=False), nn.Linear(2, 1, bias=False)
    nn.init.zeros_(up.weight)
    optimizer = sgd(torch, down, up)
    warm_up = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(step / 4, 1))
    for step in range(24):
        F.mse_loss(base(x) + up(down(x)), y).backward()
        if step % 4 == 3:
            optimizer.step()
            warm_up.step()
            optimizer.zero_grad()


@loop
def averaged_teacher(torch, nn, F):
    (x, labels), student = classes(torch), with_modes(nn, 3)
    teacher, optimizer = copy.deepcopy(student), sgd(torch, student)
    for _ in range(STEPS):
        with torch.no_grad():
            target = teacher(x + 0.1 * torch.randn(32, 4))
        scores = student(x)
        descend(optimizer, F.cross_entropy(scores, labels) + F.mse_loss(scores, target))
        with torch.no_grad():
            for slow, fast in zip(teacher.parameters(), student.parameters()):
                slow.lerp_(fast, 0.1)


@loop
def teacher_in_the_same_optimizer(torch, nn, F):
    x, both = noise(torch, 1, 32, 4), nn.ModuleList([mlp(nn, 4, 8), mlp(nn, 4, 8)])
    optimizer = sgd(torch, both)
    for step in range(STEPS):
        with torch.no_grad():
            target = both[1](x)
        descend(optimizer, F.mse_loss(both[0](x + 0.1), target))
        if step % 8 == 7:
            both[1].load_state_dict(both[0].state_dict())


@loop
def pseudo_labels(torch, nn, F):
    (x, labels), model = classes(torch), with_modes(nn, 3)
    optimizer = sgd(torch, model)
    for _ in range(STEPS):
        with torch.no_grad():
            guessed = model(x[16:]).argmax(dim=1)
            (guessed == labels[16:]).float().mean().item()
        descend(optimizer, F.cross_entropy(model(x), torch.cat([labels[:16], guessed])))


@loop
def contrastive(torch, nn, F):
    x, model, log_scale = noise(torch, 1, 16, 4), mlp(nn, 4, 8), nn.Parameter(torch.ones(()))
    optimizer = torch.optim.Adam([*model.parameters(), log_scale], lr=0.01)
    for _ in range(STEPS):
        a, b = (F.normalize(model(x + 0.1 * torch.randn(16, 4)), dim=1) for _ in range(2))
        descend(optimizer, F.cross_entropy(log_scale.exp() * a @ b.T, torch.arange(16)))


@loop
def validation_and_schedule_by_epoch(torch, nn, F):
    (x, y), model = regression(torch, 48), with_modes(nn)
    optimizer = sgd(torch, model, momentum=0.9, lr=0.01)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    for _ in range(4):
        model.eval()
        with torch.no_grad():
            F.mse_loss(model(x[32:]), y[32:]).item()
        model.train()
        for rows in (slice(16), slice(16, 32)):
            descend(optimizer, F.mse_loss(model(x[rows]), y[rows]))
            nn.utils.clip_grad_norm_(model.parameters(), float("inf"))
        scheduler.step()


@loop
def last_epochs_with_fixed_statistics(torch, nn, F):
    (x, y), model = regression(torch), with_modes(nn)
    optimizer = sgd(torch, model)
    for step in range(STEPS):
        model.train(step < 6)
        descend(optimizer, F.mse_loss(model(x), y))
        model.eval()
        with torch.no_grad():
            F.mse_loss(model(x), y).item()


@loop
def monte_carlo_dropout(torch, nn, F):
    (x, y), model = regression(torch), with_modes(nn)
    optimizer = sgd(torch, model)
    for _ in range(4):
        descend(optimizer, F.mse_loss(model(x), y))
    model.train()
    with torch.no_grad():
        F.mse_loss(torch.stack([model(x) for _ in range(4)]).mean(dim=0), y).item()


@loop
def straight_through(torch, nn, F):
    (x, y), encoder, decoder = regression(torch), mlp(nn, 4, 8), mlp(nn, 8)
    optimizer = sgd(torch, encoder, decoder)
    for _ in range(STEPS):
        soft = 3 * encoder(x)
        descend(optimizer, F.mse_loss(decoder(soft + (soft.round() - soft).detach()), y))


@loop
def idle_experts(torch, nn, F):
    class Mixture(nn.Module):
        def __init__(self):
            super().__init__()
            self.router = nn.Linear(4, 4)
            self.experts = nn.ModuleList(nn.Linear(4, 1) for _ in range(4))

        def forward(self, x):
            weight, choice = (self.router(x) - torch.tensor([0, 0, 0, 9.0])).softmax(1).max(dim=1)
            out = torch.zeros(len(x), 1)
            for at, expert in enumerate(self.experts):
                if (rows := choice == at).any():
                    out[rows] = weight[rows, None] * expert(x[rows])
            return out

    (x, y), model = regression(torch, 48), Mixture()
    optimizer = sgd(torch, model)
    for step in range(STEPS):
        descend(optimizer, F.mse_loss(model(x[4 * step :][:4]), y[4 * step :][:4]))


@loop
def heads_that_take_turns(torch, nn, F):
    x, y = regression(torch)
    model = nn.ModuleDict({"body": mlp(nn, 4, 8), "a": nn.Linear(8, 1), "b": nn.Linear(8, 1)})
    optimizer = sgd(torch, model)
    for step in range(STEPS):
        descend(optimizer, F.mse_loss(model["aaaab"[step % 5]](model["body"](x)), y))


@loop
def shared_body_with_three_optimizers(torch, nn, F):
    (x, y), body, heads = regression(torch), mlp(nn, 4, 8), [nn.Linear(8, 1), nn.Linear(8, 1)]
    shared, own = sgd(torch, body), [sgd(torch, head) for head in heads]
    for _ in range(STEPS):
        shared.zero_grad()
        for head, optimizer in zip(heads, own):
            descend(optimizer, F.mse_loss(head(body(x)), y))
        shared.step()


@loop
def warm_up_from_zero(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    optimizer, schedules = sgd(torch, model), torch.optim.lr_scheduler
    parts = [
        schedules.LambdaLR(optimizer, lambda step: step / 4),
        schedules.CosineAnnealingLR(optimizer, 16),
    ]
    scheduler = schedules.SequentialLR(optimizer, parts, [4])
    for _ in range(20):
        descend(optimizer, F.mse_loss(model(x), y))
        scheduler.step()


@loop
def term_that_is_phased_in(torch, nn, F):
    x, encoder, decoder = noise(torch, 1, 32, 4), mlp(nn, 4, 4), mlp(nn, 2, 4)
    optimizer = sgd(torch, encoder, decoder)
    for step in range(STEPS):
        mean, log_var = encoder(x).chunk(2, dim=1)
        rebuilt = decoder(mean + (log_var / 2).exp() * torch.randn(32, 2))
        divergence = (mean**2 + log_var.exp() - log_var - 1).mean()
        descend(optimizer, F.mse_loss(rebuilt, x) + max(step - 6, 0) / 10 * divergence)


@loop
def truncated_backpropagation(torch, nn, F):
    stream, start = noise(torch, 1, STEPS, 6, 3, 4), nn.Parameter(torch.zeros(1, 1, 8))
    rnn, head = nn.GRU(4, 8, batch_first=True), nn.Linear(8, 1)
    optimizer = torch.optim.Adam([start, *rnn.parameters(), *head.parameters()])
    state = start.repeat(1, 6, 1)
    for chunk in stream:
        outputs, state = rnn(chunk, state)
        descend(optimizer, F.mse_loss(head(outputs), chunk[:, :, :1]))
        state = state.detach()


@loop
def plain_tensors_by_hand(torch, nn, F):
    x, y = regression(torch)
    w, b = (0.1 * torch.randn(4, 1)).requires_grad_(), torch.zeros(1, requires_grad=True)
    for _ in range(STEPS):
        (x @ w + b - y).pow(2).mean().backward()
        with torch.no_grad():
            for p in (w, b):
                p -= 0.1 * p.grad
                p.grad.zero_()


@loop
def new_leaves_at_every_step(torch, nn, F):
    (x, y), w = regression(torch), torch.zeros(4, 1, requires_grad=True)
    for _ in range(STEPS):
        (x @ w - y).pow(2).mean().backward()
        w = (w - 0.1 * w.grad).detach().requires_grad_()


@loop
def momentum_kept_in_grad(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    for _ in range(STEPS):
        F.mse_loss(model(x), y).backward()
        for p in model.parameters():
            p.data -= 0.02 * p.grad
            p.grad.data.mul_(0.5)


@loop
def gradients_that_are_assigned(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    optimizer, parameters = sgd(torch, model), list(model.parameters())
    for _ in range(STEPS):
        for p, grad in zip(parameters, torch.autograd.grad(F.mse_loss(model(x), y), parameters)):
            p.grad = grad
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()


@loop
def gradients_clipped_by_sample(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)
    for _ in range(5):
        totals = [torch.zeros_like(p) for p in model.parameters()]
        for row in range(3):
            optimizer.zero_grad()
            F.mse_loss(model(x[row]), y[row]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            totals = [total + p.grad for total, p in zip(totals, model.parameters())]
        for total, p in zip(totals, model.parameters()):
            p.grad = total / 3
        optimizer.step()


@loop
def sharpness_aware(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)

    def backward():
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()

    for _ in range(STEPS):
        backward()
        nudges = [0.01 * p.grad for p in model.parameters()]
        for p, nudge in zip(model.parameters(), nudges):
            p.data.add_(nudge)
        backward()
        for p, nudge in zip(model.parameters(), nudges):
            p.data.sub_(nudge)
        optimizer.step()


@loop
def closure(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=4, line_search_fn="strong_wolfe")

    def evaluate():
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), y)
        loss.backward()
        return loss

    for _ in range(4):
        optimizer.step(evaluate)


@loop
def own_optimizer(torch, nn, F):
    class Sign(torch.optim.Optimizer):
        def step(self):
            for p in self.param_groups[0]["params"]:
                p.data -= self.defaults["size"] * p.grad.sign()

    (x, y), model = regression(torch), mlp(nn)
    optimizer = Sign(model.parameters(), {"size": 0.01})
    for _ in range(STEPS):
        descend(optimizer, F.mse_loss(model(x), y))


@loop
def adversarial_training(torch, nn, F):
    (x, labels), model = classes(torch), with_modes(nn, 3)
    optimizer = sgd(torch, model)
    for _ in range(6):
        model.eval()
        attack = x
        for _ in range(2):
            attack = attack.detach().requires_grad_()
            F.cross_entropy(model(attack), labels).backward()
            attack = attack + 0.05 * attack.grad.sign()
        model.train()
        descend(optimizer, F.cross_entropy(model(attack.detach()), labels))


@loop
def saliency_and_fisher(torch, nn, F):
    (x, labels), model = classes(torch), mlp(nn, 4, 3)
    for row in range(STEPS):
        model.zero_grad()
        F.cross_entropy(model(x[row : row + 1]), labels[row : row + 1]).backward()
        sum(p.grad.pow(2).sum() for p in model.parameters()).item()


@loop
def optimising_the_input(torch, nn, F):
    network, image = mlp(nn, 4, 8), torch.randn(4, 4, requires_grad=True)
    optimizer, wanted = torch.optim.Adam([image], lr=0.05), noise(torch, 1, 4, 8)
    for _ in range(STEPS):
        descend(optimizer, F.mse_loss(network(image), wanted))


@loop
def perceptual_loss(torch, nn, F):
    x, model, features = noise(torch, 1, 32, 4), mlp(nn, 4, 4), mlp(nn, 4, 8).eval()
    optimizer = sgd(torch, model)
    for _ in range(STEPS):
        descend(optimizer, F.mse_loss(features(model(x)), features(x)))


@loop
def physics_informed(torch, nn, F):
    model, t = mlp(nn, 1), torch.linspace(0, 1, 16).requires_grad_().view(-1, 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(STEPS):
        u = model(t)
        (slope,) = torch.autograd.grad(u.sum(), t, create_graph=True)
        descend(optimizer, (slope + u).pow(2).mean() + (u[0] - 1).pow(2).sum())


@loop
def meta_learning(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    for _ in range(6):
        learner = copy.deepcopy(model)
        optimizer = torch.optim.Adam(learner.parameters(), lr=0.01)
        descend(optimizer, F.mse_loss(learner(x), y))
        for slow, fast in zip(model.parameters(), learner.parameters()):
            slow.data += 0.5 * (fast.data - slow.data)


@loop
def sweep(torch, nn, F):
    x, y = regression(torch)
    for scale, lr in itertools.product([0.01, 30], [0.01, 0.05]):
        model = nn.Linear(4, 1)
        optimizer = sgd(torch, model, lr=lr)
        for _ in range(10):
            descend(optimizer, F.mse_loss(model(x), scale * y))


@loop
def one_sample_at_a_time(torch, nn, F):
    (x, y), model = regression(torch, 60), nn.Linear(4, 1)
    optimizer = sgd(torch, model, lr=0.01)
    for row in range(60):
        descend(optimizer, F.mse_loss(model(x[row]), 10 * y[row]))


@loop
def policy_gradient(torch, nn, F):
    x, policy = noise(torch, 1, 8, 4), mlp(nn, 4, 3)
    optimizer = sgd(torch, policy, lr=0.01)
    for step in range(30):
        logs = policy(x).log_softmax(dim=1)
        actions = torch.multinomial(logs.exp(), 1)
        rewards = (actions == 0).float() * (step > 12) - 0.2 * (step % 3)
        descend(optimizer, -(logs.gather(1, actions) * rewards).sum())


@loop
def batches_that_are_skipped(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)
    for step in range(STEPS):
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        if step not in (0, 5):
            optimizer.step()


@loop
def loss_scaling(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    optimizer, scaler = sgd(torch, model), torch.amp.GradScaler("cpu", init_scale=2.0**21)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
    for _ in range(STEPS):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = F.mse_loss(model(x).float(), y)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        scheduler.step()


@loop
def a_second_task(torch, nn, F):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = torch.optim.SGD(model.parameters(), 1e-4)
    for step in range(60):
        optimizer.zero_grad()
        F.mse_loss(model(x), y if step < 40 else 5 * y + 5).backward()
        optimizer.step()


@loop
def gradients_of_features(torch, nn, F):
    (x, _), model = regression(torch), mlp(nn, 4, 3).eval()
    for rows in x.chunk(4):
        model(rows).detach().requires_grad_().square().sum().backward()
