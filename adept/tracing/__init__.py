"""Recording what the engine does, replaying it, and stepping through backward."""

from adept.tracing.naming.source import Source
from adept.tracing.programs.graph import Graph, GraphNode, GraphValue
from adept.tracing.programs.staging import TracerWarning
from adept.tracing.programs.trace import Trace, is_tracing, record, scope, trace, tracing_state
from adept.tracing.stepping.step import Step
from adept.tracing.stepping.stepper import Stepper

__all__ = [
    "Graph",
    "GraphNode",
    "GraphValue",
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
