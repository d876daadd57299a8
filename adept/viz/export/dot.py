"""The graph for Graphviz's own tools, with plain labels."""

from __future__ import annotations

from typing import Any

import graphviz

from adept.viz.canvas import Canvas
from adept.viz.draw import labels
from adept.viz.draw.nodes import difference_of
from adept.viz.draw.readings import gradient_reading, value_reading
from adept.viz.formatting import wording
from adept.viz.formatting.markup import printable
from adept.viz.model.differences import delta
from adept.viz.model.numbers import Ref
from adept.viz.scene.groups import Group
from adept.viz.scene.scene import Card, Port
from adept.viz.scene.timeline import cut_by


def _label(*lines: str) -> Any:
    # Graphviz reads backslashes, entities and a label in <...> as instructions.
    plain = (
        graphviz.escape(" ".join(printable(line).split())).replace("&", "&amp;") for line in lines
    )
    return graphviz.nohtml("\\n".join(plain))


def digraph(shown: Canvas, step: int | None) -> Any:
    model, scene = shown.model, shown.scene
    flow, summary = model.flow, model.numbers.summary
    step = len(flow.steps) if step is None or not shown.timeline.is_backward else step
    graph = graphviz.Digraph(
        graph_attr={"rankdir": shown.placement.direction},
        node_attr={"shape": "box", "style": "rounded", "fontname": "Helvetica"},
    )
    graphs = {
        group: graphviz.Digraph(
            f"cluster_{group.number}", graph_attr={"label": _label(group.label)}
        )
        for group in scene.frames
    }
    graphs[scene.body] = graph
    parents: dict[Group, Group] = {}
    ends: list[Card | Port] = [*scene.cards, *scene.ports]
    names = {end: f"n{at}" for at, end in enumerate(ends)}
    stages = {card: flow.stage_at(card.value, step) for card in scene.cards}
    gradients = {
        card: shown.timeline.derivative_of(card.value, stage)
        for card, stage in stages.items()
        if stage and not model.options.blank
    }
    model.numbers.prefetch([*gradients.values(), *(Ref("value", card.value) for card in stages)])
    for card in scene.cards:
        value = card.value
        missing = "pending" * (not model.options.blank) if flow.expected(value) else "none"
        what = (
            labels.ops_in(model, card, shown.timeline.is_backward)
            if card.group
            else model.role(value)
        )
        name = labels.full_name(model, card.item, value)
        sum_so_far = summary(gradients.get(card))
        derivative = gradient_reading(sum_so_far, model.digits) if card in gradients else missing
        twins = difference_of(model.differences, card)
        text = _label(
            f"{name} {labels.expression_text(scene, card)}",
            f"{what} · {wording.shape(value.shape)} · {value.device.label}",
            f"value {value_reading(summary(Ref('value', value)), model.digits)}",
            f"{shown.timeline.derivative or 'grad'} {derivative}",
            *([delta(twins)] if twins and twins.differs else []),
        )
        around = [scene.body, *scene.frames_of(card)]
        parents.update(zip(around[1:], around))
        graphs[around[-1]].node(names[card], text)
        if card.host is not None:
            graph.edge(names[card], names[card.host])
    for port in scene.ports:
        graph.node(names[port], _label(labels.tag_text(scene, port)), shape="cds", style="")
    for group in reversed(scene.frames):
        graphs[parents[group]].subgraph(graphs[group])
    for edge in scene.edges:
        style = "dashed" if cut_by(model, edge) else None
        graph.edge(names[edge.source], names[edge.target], style=style)
    return graph
