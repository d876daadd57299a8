"""Recording what the engine does, replaying it, and stepping through backward."""

from adept.tracing.source import Source
from adept.tracing.stages import Graph, GraphNode
from adept.tracing.staging import TracerWarning
from adept.tracing.stepper import Step, Stepper
from adept.tracing.trace import Trace, is_tracing, record, scope, trace, tracing_state

__all__ = [
    "Graph",
    "GraphNode",
    "Source",
    "Step",
    "Stepper",
    "Trace",
    "TracerWarning",
    "is_tracing",
    "record",
    "scope",
    "trace",
    "tracing_state",
]
