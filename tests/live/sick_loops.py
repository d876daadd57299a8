"""Slips in training loops, spelt otherwise than in `sick_training.py`, and more kinds of them.

As there, `sick=False` is the same program, fixed, and "culprit" marks the lines to blame.
"""

import copy

from tests.live.correct_loops import classes, mlp, noise, regression, sgd, with_modes

CASES, KINDS = {}, {}


def case(kind, cause=None):
    def add(function):
        def seeded(torch, sick=True):
            torch.manual_seed(0)
            return function(torch, torch.nn, torch.nn.functional, sick)

        CASES[function.__name__], KINDS[function.__name__] = seeded, (kind, cause)
        return function

    return add


def fit(optimizer, loss_at, steps=6):
    for step in range(steps):
        optimizer.zero_grad()
        loss_at(step).backward()
        optimizer.step()


@case("stale_grad")
def cleared_once_an_epoch(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        for rows, wanted in zip(x.chunk(4), y.chunk(4)):
            F.mse_loss(model(rows), wanted).backward()  # culprit
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            if not sick:
                model.zero_grad()


@case("stale_grad")
def never_cleared_by_hand(torch, nn, F, sick):
    (x, y), w = regression(torch), torch.zeros(4, 1, requires_grad=True)
    for _ in range(6):
        (x @ w - y).abs().mean().backward()  # culprit
        w.data -= 0.01 * w.grad.data
        if not sick:
            w.grad.data.zero_()


@case("stale_grad")
def only_one_of_two_cleared(torch, nn, F, sick):
    x, encoder, decoder = noise(torch, 1, 32, 4), mlp(nn, 4, 2), mlp(nn, 2, 4)
    first, second = sgd(torch, encoder), sgd(torch, decoder)
    for _ in range(6):
        first.zero_grad()
        (first if sick else second).zero_grad()
        F.mse_loss(decoder(encoder(x)), x).backward()  # culprit
        first.step()
        second.step()


@case("stale_grad")
def closure_that_does_not_clear(torch, nn, F, sick):
    (x, y), model = regression(torch), nn.Linear(4, 1)
    optimizer = torch.optim.LBFGS(model.parameters(), lr=0.1, max_iter=3)

    def closure():
        if not sick:
            optimizer.zero_grad()
        loss = F.mse_loss(model(x), y)
        loss.backward()  # culprit
        return loss

    for _ in range(2):
        optimizer.step(closure)


@case("not_updated", "cleared")
def zeroed_by_hand_before_the_step(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(6):
        F.mse_loss(model(x), y).backward()
        if not sick:
            optimizer.step()
        for p in model.parameters():
            p.grad.zero_()
        if sick:
            optimizer.step()  # culprit


@case("not_updated", "cleared")
def step_before_backward(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)
    for _ in range(6):
        model.zero_grad()  # culprit
        loss = F.mse_loss(model(x), y)
        for action in [loss.backward, optimizer.step][:: -1 if sick else 1]:
            action()


@case("not_updated", "no_step")
def step_without_brackets(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)
    for _ in range(6):
        optimizer.zero_grad()  # culprit
        F.mse_loss(model(x), y).backward()
        _ = optimizer.step if sick else optimizer.step()


@case("not_updated", "no_step")
def second_optimizer_never_steps(torch, nn, F, sick):
    x, encoder, decoder = noise(torch, 1, 32, 4), mlp(nn, 4, 2), mlp(nn, 2, 4)
    optimizers = sgd(torch, encoder), sgd(torch, decoder)
    for _ in range(6):
        for each in optimizers:
            each.zero_grad()  # culprit
        F.mse_loss(decoder(encoder(x)), x).backward()
        for each in optimizers[sick:]:
            each.step()


@case("not_updated", "no_step")
def update_that_only_rebinds(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    for _ in range(6):
        model.zero_grad()
        F.mse_loss(model(x), y).backward()  # culprit
        with torch.no_grad():
            for p in model.parameters():
                p = p - 0.1 * p.grad if sick else p.sub_(0.1 * p.grad)


@case("no_backward")
def backward_forgotten(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)
    for _ in range(6):
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), y)
        if not sick:
            loss.backward()
        optimizer.step()  # culprit


@case("not_updated", "other_tensors")
def optimizer_of_an_earlier_model(torch, nn, F, sick):
    (x, y), first = regression(torch), mlp(nn)
    optimizer = sgd_of(torch, first)
    model = copy.deepcopy(first) if sick else first
    fit(optimizer, lambda _: F.mse_loss(model(x), y))


def sgd_of(torch, *modules, lr=0.05):
    return torch.optim.SGD([p for each in modules for p in each.parameters()], lr=lr)  # culprit


@case("not_updated", "in_no_optimizer")
def decoder_forgotten(torch, nn, F, sick):
    x, encoder, decoder = noise(torch, 1, 32, 4), mlp(nn, 4, 2), mlp(nn, 2, 4)
    optimizer = sgd_of(torch, encoder, *([] if sick else [decoder]))
    fit(optimizer, lambda _: F.mse_loss(decoder(encoder(x)), x))


@case("not_updated", "in_no_optimizer")
def loose_temperature(torch, nn, F, sick):
    (x, labels), model = classes(torch), mlp(nn, 4, 3)
    temperature = nn.Parameter(torch.ones(()))  # culprit
    optimizer = torch.optim.Adam([*model.parameters(), *([] if sick else [temperature])])
    fit(optimizer, lambda _: F.cross_entropy(model(x) / temperature, labels))


@case("unregistered or not_updated")  # only PyTorch keeps the Parameter alive
def parameter_scaled_after_wrapping(torch, nn, F, sick):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, start = mlp(nn), torch.randn(1, 4)
            self.shift = nn.Parameter(start) + 1 if sick else nn.Parameter(start + 1)  # culprit

        def forward(self, x):
            return self.body(x + self.shift)

    (x, y), model = regression(torch), Net()
    fit(sgd(torch, model), lambda _: F.mse_loss(model(x), y))


@case("not_updated", "in_no_optimizer")
def plain_tensor_on_a_module(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    model.gain = torch.ones(4, requires_grad=True)  # culprit
    if not sick:
        model.gain = nn.Parameter(model.gain.detach())
    fit(sgd(torch, model), lambda _: F.mse_loss(model(x * model.gain), y))


@case("not_updated", "made_late")
def layer_made_at_the_first_call(torch, nn, F, sick):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = mlp(nn, 4, 8), None

        def forward(self, x):
            if self.head is None:
                self.head = nn.Linear(8, 1)  # culprit
            return self.head(self.body(x))

    (x, y), model = regression(torch), Net()
    if not sick:
        model(x)
    fit(sgd(torch, model), lambda _: F.mse_loss(model(x), y))


@case("not_updated", "made_anew")
def embedding_made_in_the_loop(torch, nn, F, sick):
    (_, labels), (_, y), head = classes(torch), regression(torch), mlp(nn)
    kept = nn.Embedding(3, 4)

    def loss_at(_):
        table = nn.Embedding(3, 4) if sick else kept  # culprit
        return F.mse_loss(head(table(labels)), y)

    fit(sgd(torch, head, kept), loss_at)


@case("not_updated", "zero_rate")
def warm_up_never_stepped(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)
    warm_up = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: step / 9)  # culprit
    for _ in range(6):
        fit(optimizer, lambda _: F.mse_loss(model(x), y), 1)
        if not sick:
            warm_up.step()


@case("not_updated", "rounding")
def steps_too_small_for_float16(torch, nn, F, sick):
    (x, y), model = regression(torch), nn.Linear(4, 1).half()
    optimizer = sgd_of(torch, model, lr=1e-7 if sick else 0.05)
    fit(optimizer, lambda _: F.mse_loss(model(x.half()), y.half()))


@case("no_grad", "no_grad")
def encoder_under_no_grad(torch, nn, F, sick):
    (x, y), encoder, head = regression(torch), mlp(nn, 4, 8), nn.Linear(8, 1)

    def loss_at(_):
        with torch.set_grad_enabled(not sick):
            features = encoder(x)  # culprit
        return F.mse_loss(head(features), y)

    fit(sgd(torch, encoder, head), loss_at)


@case("frozen_moves")
def frozen_with_momentum_left(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(8):
        model[0].requires_grad_(step < 2)
        optimizer.zero_grad(set_to_none=not sick)
        F.mse_loss(model(x), y).backward()
        optimizer.step()  # culprit


@case("optimizer_remade")
def optimizer_made_in_the_loop(torch, nn, F, sick):
    (x, y), model, optimizer = regression(torch), mlp(nn), None
    for _ in range(6):
        if sick or optimizer is None:
            optimizer = torch.optim.Adam(model.parameters())  # culprit
        fit(optimizer, lambda _: F.mse_loss(model(x), y), 1)


@case("dropped_grad")
def accumulation_cleared_every_pass(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)
    for step in range(12):
        if sick or step % 4 == 0:
            optimizer.zero_grad()  # culprit
        F.mse_loss(model(x[step::12]), y[step::12]).backward()
        if step % 4 == 3:
            optimizer.step()


@case("leaked_grad")
def critic_cleared_only_after_its_step(torch, nn, F, sick):
    real, maker, judge = noise(torch, 1, 32, 4) + 1, mlp(nn, 4, 4), mlp(nn)
    making, judging = sgd(torch, maker), sgd(torch, judge)
    for _ in range(5):
        fake = maker(torch.randn(32, 4))
        if not sick:
            judging.zero_grad()
        (F.softplus(-judge(real)) + F.softplus(judge(fake.detach()))).mean().backward()  # culprit
        judging.step()
        judging.zero_grad()
        F.softplus(-judge(fake)).mean().backward()
        making.step()
        making.zero_grad()


@case("clipping", "before_backward")
def clipped_before_backward(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)
    for _ in range(6):
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), y)
        if not sick:
            loss.backward()
        nn.utils.clip_grad_norm_(list(model.parameters()), 0.1)  # culprit
        if sick:
            loss.backward()
        optimizer.step()


@case("clipping", "after_step")
def clamped_by_hand_after_the_step(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)
    for _ in range(6):
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        if sick:
            optimizer.step()  # culprit
        for p in model.parameters():
            p.grad.data.clamp_(-0.05, 0.05)  # culprit
        if not sick:
            optimizer.step()


@case("clipping", "after_step")
def clipped_after_an_update_by_hand(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    for _ in range(6):
        model.zero_grad()
        F.mse_loss(model(x), y).backward()
        if not sick:
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        for p in model.parameters():
            p.data.add_(p.grad, alpha=-0.05)
        if sick:
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)  # culprit


@case("clipping", "no_parameters")
def generator_of_parameters_used_up(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    parameters = model.parameters() if sick else list(model.parameters())
    optimizer = torch.optim.SGD(parameters, lr=0.05)
    for _ in range(6):
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        nn.utils.clip_grad_norm_(parameters, 0.5)  # culprit
        optimizer.step()


@case("clipping", "scaled")
def clipped_while_scaled(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    optimizer, scaler = sgd(torch, model), torch.amp.GradScaler("cpu")
    for _ in range(6):
        optimizer.zero_grad()
        scaler.scale(F.mse_loss(model(x), y)).backward()
        if not sick:
            scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # culprit
        scaler.step(optimizer)
        scaler.update()


def scheduled(torch, nn, F, make, steps, before=False, every=1):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)
    scheduler = make(optimizer)
    for step in range(steps):
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        if not before:
            optimizer.step()
        if step % every == every - 1:
            scheduler.step()  # culprit
        if before:
            optimizer.step()


@case("schedule", "before_step")
def scheduler_first(torch, nn, F, sick):
    scheduled(torch, nn, F, lambda x: torch.optim.lr_scheduler.StepLR(x, 2, 0.5), 6, before=sick)


@case("schedule", "too_fast")
def epochs_counted_in_batches(torch, nn, F, sick):
    make = torch.optim.lr_scheduler.StepLR
    scheduled(torch, nn, F, lambda x: make(x, 1, 0.1), 20, every=1 if sick else 10)


@case("schedule", "negative")
def run_longer_than_its_schedule(torch, nn, F, sick):
    make = torch.optim.lr_scheduler.LambdaLR
    scheduled(torch, nn, F, lambda x: make(x, lambda n: 1 - n / (4 if sick else 8)), 8)


@case("schedule", "no_step")
def scheduler_forgotten(torch, nn, F, sick):
    make = lambda x: torch.optim.lr_scheduler.StepLR(x, 2)  # culprit  # noqa: E731
    scheduled(torch, nn, F, make, 6, every=99 if sick else 3)


@case("schedule", "other_optimizer")
def scheduler_of_a_replaced_optimizer(torch, nn, F, sick):
    def make(optimizer):
        earlier = torch.optim.SGD(optimizer.param_groups[0]["params"], lr=0.1)
        return torch.optim.lr_scheduler.ExponentialLR(earlier if sick else optimizer, 0.9)

    scheduled(torch, nn, F, make, 6)


@case("wrong_mode", "eval")
def eval_left_by_a_helper(torch, nn, F, sick):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.last = nn.Linear(4, 16), nn.Linear(16, 3)

        def forward(self, x):
            return self.last(F.dropout(self.first(x).relu(), 0.2, self.training))

    def accuracy():
        model.train(False)
        return (model(x).argmax(dim=1) == labels).float().mean().item()

    def loss_at(_):
        return F.cross_entropy(model(x), labels)  # culprit

    (x, labels), model = classes(torch), Net()
    optimizer = sgd(torch, model)
    for _ in range(2):
        if not sick:
            model.train()
        fit(optimizer, loss_at, 15)
        accuracy()


@case("wrong_mode", "eval")
def eval_left_on_with_updates_by_hand(torch, nn, F, sick):
    (x, y), model = regression(torch), with_modes(nn)
    for _ in range(5):
        model.zero_grad()
        F.mse_loss(model(x), y).backward()  # culprit
        with torch.no_grad():
            for p in model.parameters():
                p -= 0.05 * p.grad
            F.mse_loss(model.eval()(x), y).item()
        if not sick:
            model.train()


@case("wrong_mode", "train")
def validated_with_dropout_on(torch, nn, F, sick):
    (x, labels), model = classes(torch, 48), with_modes(nn, 3)
    optimizer = sgd(torch, model)
    for _ in range(2):
        model.train()
        fit(optimizer, lambda _: F.cross_entropy(model(x[:32]), labels[:32]), 15)
        if not sick:
            model.eval()
        with torch.no_grad():
            scores = model(x[32:])  # culprit
            (scores.argmax(dim=1) == labels[32:]).sum().item()


@case("carried_graph", "state")
def cell_state_kept_on_the_module(torch, nn, F, sick):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell, self.head, self.state = nn.LSTMCell(4, 8), nn.Linear(8, 1), None

        def forward(self, x):
            self.state = self.cell(x, self.state)  # culprit
            h, c = self.state
            self.state = h.detach(), c if sick else c.detach()
            return self.head(h)

    (x, y), model = regression(torch), Net()
    fit(sgd(torch, model), lambda _: F.mse_loss(model(x), y))


@case("carried_graph", "computed_once")
def penalty_computed_before_the_loop(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    once = model[0].weight.square().sum()  # culprit

    def loss_at(_):
        return F.mse_loss(model(x), y) + 0.01 * (once if sick else model[0].weight.square().sum())

    fit(sgd(torch, model), loss_at)


@case("carried_graph", "state")
def running_total_as_the_loss(torch, nn, F, sick):
    (x, y), model, total = regression(torch), nn.Linear(4, 1), 0
    optimizer = sgd(torch, model, lr=0.01)
    for _ in range(8):
        optimizer.zero_grad()
        total = (total if sick else 0) + F.mse_loss(model(x), y)  # culprit
        total.backward(retain_graph=True)
        optimizer.step()


@case("diverging", "learning_rate")
def rate_too_high(torch, nn, F, sick):
    (x, y), model = regression(torch), nn.Sequential(nn.Linear(4, 16), nn.Linear(16, 1))
    fit(sgd_of(torch, model, lr=2 if sick else 0.05), lambda _: F.mse_loss(model(x), y), 10)


@case("diverging", "learning_rate")
def rate_just_too_high(torch, nn, F, sick):
    (x, y), model = regression(torch), nn.Linear(4, 1)
    fit(sgd_of(torch, model, lr=1.0 if sick else 0.1), lambda _: F.mse_loss(model(x), y), 30)


@case("diverging", "learning_rate")
def rate_too_high_for_a_classifier(torch, nn, F, sick):
    x, labels = classes(torch)
    model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 3))
    fit(sgd_of(torch, model, lr=50 if sick else 0.1), lambda _: F.cross_entropy(model(x), labels))


@case("diverging", "learning_rate")
def rate_raised_late(torch, nn, F, sick):
    (x, y), model = regression(torch), nn.Linear(4, 1)
    optimizer = sgd(torch, model)
    for step in range(40):
        optimizer.param_groups[0]["lr"] = 50 if sick and step == 30 else 0.05
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()  # culprit


@case("diverging", "batch")
def outlier_in_a_batch(torch, nn, F, sick):
    (x, y), model = regression(torch), nn.Linear(4, 1)

    def loss_at(step):
        targets = y + (999 * (torch.arange(32) == 3)[:, None] if sick and step == 25 else 0)
        return F.mse_loss(model(x), targets)  # culprit

    fit(torch.optim.Adam(model.parameters(), lr=0.01), loss_at, 30)


@case("diverging", "unscaled_input")
def pixels_up_to_255(torch, nn, F, sick):
    images, (_, y) = 255 * torch.rand(32, 1, 4, 4), regression(torch)
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(8, 1))

    def loss_at(_):
        return F.mse_loss(model(images if sick else images / 255), y)  # culprit

    fit(sgd(torch, model, lr=0.01), loss_at)


@case("diverging", "uphill")
def gradient_added(torch, nn, F, sick):
    (x, y), w = regression(torch), torch.zeros(4, 1, requires_grad=True)
    for _ in range(20):
        (x @ w - y).pow(2).mean().backward()  # culprit
        with torch.no_grad():
            w += (0.3 if sick else -0.3) * w.grad
        w.grad = None


@case("non_finite_weight", "eps")
def rmsprop_in_half(torch, nn, F, sick):
    (_, labels), (_, y), table = classes(torch), regression(torch), nn.Embedding(5, 1).half()
    optimizer = torch.optim.RMSprop(table.parameters(), eps=1e-8 if sick else 1e-3)
    for step in range(6):
        optimizer.zero_grad()
        F.mse_loss(table(labels + step % 3).float(), y).backward()
        optimizer.step()  # culprit


@case("non_finite_weight", "update")
def gradient_divided_by_its_norm(torch, nn, F, sick):
    (x, y), model = regression(torch), nn.Linear(4, 1)
    optimizer = sgd(torch, model)
    for step in range(20):
        optimizer.zero_grad()
        F.mse_loss(model(x * (step != 15)), y).backward()
        model.weight.grad /= model.weight.grad.norm() + (0 if sick else 1e-8)
        optimizer.step()  # culprit


@case("uninitialised")
def weight_from_empty(torch, nn, F, sick):
    (x, y), head = regression(torch), nn.Linear(2, 1)
    leftovers = torch.tensor([[0, 4e37], [1e-42, 0], [2e31, 7e22], [0, 0]])
    weight = nn.Parameter(leftovers if sick else torch.randn(4, 2))  # culprit
    optimizer = torch.optim.SGD([weight, *head.parameters()], lr=0.01)
    fit(optimizer, lambda _: F.mse_loss(head(x @ weight), y))


@case("non_finite_value")
def loop_that_breaks_at_a_nan(torch, nn, F, sick):
    (x, y), model = regression(torch), mlp(nn)
    optimizer = sgd(torch, model)
    for step in range(20):
        shift = (y - (9 if sick and step == 17 else -9)).log()  # culprit
        loss = F.mse_loss(model(x), shift)
        if not loss.isfinite():
            break
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def _with_a_new_leaf(torch, nn, F, wrap):
    (x, y), model = regression(torch), mlp(nn)
    fit(sgd(torch, model), lambda _: wrap(F.mse_loss(model(x), y)))


@case("no_grad", "rewrapped")
def losses_gathered_in_a_new_tensor(torch, nn, F, sick):
    def wrap(loss):
        if sick:
            return torch.tensor([loss, loss], requires_grad=True).mean()  # culprit
        return torch.stack([loss, loss]).mean()

    _with_a_new_leaf(torch, nn, F, wrap)


@case("no_grad", "detach")
def a_detached_loss_made_to_require_grad(torch, nn, F, sick):
    _with_a_new_leaf(torch, nn, F, lambda x: x.detach().requires_grad_() if sick else x)  # culprit
