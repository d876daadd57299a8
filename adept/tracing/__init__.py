"""Recording what the engine does, and stepping through backward."""

from adept.tracing.source import Source
from adept.tracing.stepper import Step, Stepper
from adept.tracing.trace import Trace, record, scope

__all__ = ["Source", "Step", "Stepper", "Trace", "record", "scope"]
