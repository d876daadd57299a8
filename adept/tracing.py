"""Recording what the engine does, replaying it, and stepping through backward."""

from adept.capturing.stepping.step import Step
from adept.capturing.stepping.stepper import Stepper
from adept.programs.graph import Graph, GraphNode, GraphValue
from adept.programs.staging import TracerWarning
from adept.programs.trace import Trace, is_tracing, record, scope, trace, tracing_state
from adept.records.sources import Source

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
