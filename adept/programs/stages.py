"""One stage of a trace, for the viewer."""

from __future__ import annotations

from adept.capturing.dry_pass import look_at
from adept.capturing.forward import excerpt_of_calls
from adept.capturing.freezing import Excerpt
from adept.capturing.naming.variables import Variables, live_variables
from adept.graph.backward import BackwardPass, Root
from adept.graph.values import Value
from adept.programs.program import Program
from adept.programs.trace import Trace, program_of
from adept.tensors.differentiation import ones_for


def excerpt_of_stage(trace: Trace, stage: int, variables: Variables | None = None) -> Excerpt:
    """The ops of a stage as a graph of their own, with no pass through them."""
    program = _program_with(trace, stage)
    instructions = program.stages[stage].instructions
    calls = [each.record.call for each in instructions if each.record is not None]
    if not calls:
        raise RuntimeError(f"Stage {stage} of this trace ran no ops, so there is nothing to show.")
    return excerpt_of_calls(calls, [program.log], _or_live(variables))


def excerpt_through_stage(trace: Trace, stage: int, variables: Variables | None = None) -> Excerpt:
    """The backward pass through a stage: through stage 1, that is the second derivative.

    It is the pass that the next stage recorded, or else one from the sum of the stage's outputs.
    """
    program = _program_with(trace, stage)
    log = program.log
    recorded = program.stages[stage + 1].backward if stage + 1 < len(program.stages) else None
    if recorded is not None:
        return Excerpt(recorded, [log], _or_live(variables))
    outputs = [value for value in program.outputs(stage) if isinstance(value, Value)]
    roots = []
    for value in dict.fromkeys(outputs):
        maker = log.producers.get(value)
        reference = None if maker is None else program.autograd_nodes.get(maker.call)
        node = None if reference is None else reference()
        if node is not None and value.requires_grad:
            roots.append(Root(node, value, value, ones_for(value)))
    if roots:
        return Excerpt(look_at(BackwardPass(roots, is_dry_run=True)), [log], _or_live(variables))
    raise RuntimeError(
        f"Stage {stage} has no graph to go back through. Keep its results, which must require grad"
        + (": run its backward with create_graph=True." if stage else ".")
    )


def _or_live(variables: Variables | None) -> Variables:
    return live_variables() if variables is None else variables


def _program_with(trace: Trace, stage: int) -> Program:
    program = program_of(trace)
    if type(stage) is not int or stage < 0:
        raise ValueError(f"stage is 0 for the forward pass, or 1, 2 and so on, not {stage!r}.")
    if stage > program.num_backwards:
        raise ValueError(
            f"This trace has no stage {stage}. Record it with num_backwards={stage} or more."
        )
    if stage >= len(program.stages):
        raise RuntimeError(
            f"Stage {stage} is not in the trace yet. It is recorded when backward runs through "
            f"stage {stage - 1}."
        )
    return program
