"""Tools for training: gradient clipping, parameters as one vector, and uneven sequences."""

from adept.nn.utils import rnn
from adept.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_
from adept.nn.utils.vectors import parameters_to_vector, vector_to_parameters

__all__ = [
    "clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "rnn", "vector_to_parameters",
]  # fmt: skip
