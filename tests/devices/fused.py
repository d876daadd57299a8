"""The code that a GPU fuses, for the tests of its values and of its launches."""

OPTIMIZERS = {
    "sgd": lambda optim, p: optim.SGD(p, lr=0.1),
    "nesterov": lambda optim, p: optim.SGD(p, lr=0.1, momentum=0.9, nesterov=True, weight_decay=1),
    "adam": lambda optim, p: optim.Adam(p, lr=0.1),
    "amsgrad": lambda optim, p: optim.AdamW(p, lr=0.1, amsgrad=True, maximize=True),
    "rmsprop": lambda optim, p: optim.RMSprop(p, centered=True, momentum=0.5),
    "adagrad": lambda optim, p: optim.Adagrad(p, lr_decay=0.1),
}
