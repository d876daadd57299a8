"""Optimizers, which turn gradients into changes of the parameters."""

from adept.compat.missing import explain_missing_names as _explain_missing_names
from adept.optim import lr_scheduler, swa_utils
from adept.optim.lbfgs import LBFGS
from adept.optim.optimizer import Optimizer
from adept.optim.optimizers import (
    ASGD,
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    NAdam,
    RAdam,
    RMSprop,
)

__all__ = [
    "ASGD", "LBFGS", "SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "Optimizer",
    "RAdam", "RMSprop", "lr_scheduler", "swa_utils",
]  # fmt: skip

_explain_missing_names(__name__)
