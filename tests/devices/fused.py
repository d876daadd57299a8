"""The code that a GPU fuses, for the tests of its values and of its launches."""

OPTIMIZERS = {
    "sgd": lambda optim, p: optim.SGD(p, lr=0.1),
    "nesterov": lambda optim, p: optim.SGD(p, lr=0.1, momentum=0.9, nesterov=True, weight_decay=1),
    "adam": lambda optim, p: optim.Adam(p, lr=0.1),
    "amsgrad": lambda optim, p: optim.AdamW(p, lr=0.1, amsgrad=True, maximize=True),
    "rmsprop": lambda optim, p: optim.RMSprop(p, centered=True, momentum=0.5),
    "adagrad": lambda optim, p: optim.Adagrad(p, lr_decay=0.1),
    "adadelta": lambda optim, p: optim.Adadelta(p),
    "asgd": lambda optim, p: optim.ASGD(p, t0=0),
    "adamax": lambda optim, p: optim.Adamax(p, weight_decay=0.1),
    "nadam": lambda optim, p: optim.NAdam(p, lr=0.1),
    "radam": lambda optim, p: optim.RAdam(p, lr=0.1, betas=(0.9, 0.9)),
}

ACTIVATIONS = {
    "tanh": lambda F, x: x.tanh(),
    "sigmoid": lambda F, x: x.sigmoid(),
    "relu": lambda F, x: F.relu(x),
    "relu6": lambda F, x: F.relu6(x),
    "leaky_relu": lambda F, x: F.leaky_relu(x),
    "elu": lambda F, x: F.elu(x),
    "silu": lambda F, x: F.silu(x),
    "softplus": lambda F, x: F.softplus(x),
    "logsigmoid": lambda F, x: F.logsigmoid(x),
    "gelu": lambda F, x: F.gelu(x),
    "tanh_gelu": lambda F, x: F.gelu(x, approximate="tanh"),
}

# Each with the kernels that its forward and its derivative launch.
LAYERS = {
    **{name: (function, 1, 1) for name, function in ACTIVATIONS.items()},
    "softmax": (lambda F, x: x.softmax(-1), 1, 1),
    "log_softmax": (lambda F, x: x.log_softmax(-1), 1, 1),
    "layer_norm": (lambda F, x: F.layer_norm(x, x.shape[-1:]), 1, 1),
    "rms_norm": (lambda F, x: F.rms_norm(x, x.shape[-1:]), 1, 1),
    "batch_norm": (lambda F, x: F.batch_norm(x, None, None, training=True), 1, 1),
}
