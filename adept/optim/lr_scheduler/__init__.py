"""Changing the learning rate as training goes. Call `scheduler.step()` after `optimizer.step()`.

Most schedules work from the present rate, so that several can act on one optimizer.
"""

from adept.optim.lr_scheduler.base import LRScheduler
from adept.optim.lr_scheduler.cosine import CosineAnnealingLR, CosineAnnealingWarmRestarts
from adept.optim.lr_scheduler.factors import ExponentialLR, LambdaLR, LinearLR, MultiStepLR, StepLR
from adept.optim.lr_scheduler.one_cycle import OneCycleLR
from adept.optim.lr_scheduler.plateau import ReduceLROnPlateau
from adept.optim.lr_scheduler.sequential import SequentialLR

__all__ = [
    "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "ExponentialLR", "LRScheduler", "LambdaLR",
    "LinearLR", "MultiStepLR", "OneCycleLR", "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip

_LRScheduler = LRScheduler  # the name that older code subclasses
