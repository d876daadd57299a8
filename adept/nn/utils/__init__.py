"""Tools for training: gradient clipping, and batches of sequences of different lengths."""

from adept.nn.utils import rnn
from adept.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_", "rnn"]
