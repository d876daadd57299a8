"""What the programs use in place of downloads and printing, so that both libraries run alike."""

import numpy as np

rng = np.random.default_rng(0)
shown = []


def start():
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
    shown.clear()


def noise(*shape):
    return rng.standard_normal(shape, dtype=np.float32)


def ids(below, *shape):
    return rng.integers(below, size=shape)


def seeded(model):
    """The model with weights that do not depend on the library's random numbers."""
    for weight in model.parameters():
        weight.data.copy_(weight.new_tensor(noise(*weight.shape) * 0.3))
    return model


def show(*things):
    for each in things:
        shown.append(each.detach().numpy().copy() if hasattr(each, "detach") else each)
