"""Saving, loading and editing pass files, and asking the viewer all that it can be asked."""

import dataclasses
import io
import json
import math

import safetensors
import safetensors.numpy

import adept
from adept import nn, viz
from adept.utils.checkpoint import checkpoint
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import answers, source


def as_bytes(kept, **options):
    file = io.BytesIO()
    kept.save(file, **options)
    return file.getvalue()


def reloaded(kept, **options):
    return adept.load_pass(io.BytesIO(as_bytes(kept, **options)))


def read(path):
    """A file's tables and arrays."""
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["adept.pass"]), safetensors.numpy.load_file(path)


def write(path, tables, arrays, version="1"):
    """As another program would, with no checksum to give a lie away."""
    text = tables if isinstance(tables, str) else json.dumps(tables)
    safetensors.numpy.save_file(arrays, path, {"adept.pass.version": version, "adept.pass": text})
    return path


def ask(model, question):
    panel = answers.panel_for(model, question)
    model.numbers.prefetch(panel.refs())
    return panel.render()


def terms_questions(model):
    for value in model.flow.arrivals:
        if value.shape and 0 not in value.shape:
            last = math.prod(value.shape) - 1
            yield f"terms:{model.value_ids[value]}:{model.flow.final_stage(value)}:{last}"


def panels(kept):
    """The answers about every step and tensor."""
    model = ViewModel(kept)
    steps = len(model.flow.steps)
    questions = [f"forward:{step}" for step in range(len(kept.calls) + 1)]
    questions += [f"backward:{step}" for step in range(steps + 1) if model.has_backward]
    questions += [f"across:1:{steps}"] * bool(steps)
    for number, value in enumerate(kept.values):
        questions += [f"inspect:{number}", *answers.about_slices(model, value)]
        for grid in answers.about_elements(model, value, 16):
            questions += [grid, grid.replace("grid", "histogram")]
    questions += [each for q in questions for each in source.needed_by(model, q)]
    return {q: ask(model, q) for q in (*questions, *terms_questions(model))}


def everything(kept):
    """The pictures of every step, both ways; the panels; and the findings."""
    kept = dataclasses.replace(kept, advice="")  # a file has its own, as it cannot record again
    figure = viz.graph(kept)
    shown = figure._shown
    pictures = [
        each.canvas(each.inside).for_browser() for each in (shown, shown.changed(backward=False))
    ]
    findings = [(str(each.finding), each.finding) for each in kept.findings]
    dot, banners = figure.to_graphviz().source, shown.banners.html(True)
    return figure.svg(), dot, pictures, banners, findings, panels(kept)


def looped():
    """What `mixed` lacks: loops, and a gradient that `.grad` already held."""
    with adept.record():
        w = adept.tensor([0.5, -1.0], requires_grad=True)
        w.sum().backward()
        h = adept.ones(2)
        for _ in range(3):
            for _ in range(4):
                h = h * w + 1
            h = h / 2
        loss = h.sum()
        loss.backward()
    return adept.capture(loss)


def mixed(device="cpu"):
    """Some of everything that a file can hold."""
    adept.manual_seed(0)
    with adept.record():
        net = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3))
        net.to(device)
        wide = adept.randn(2, 60, requires_grad=True)
        h = checkpoint(net, adept.randn(4, 1, 4, 4).to(device))
        h.register_hook(lambda gradient: gradient * 2)
        net[0].weight.register_hook(lambda gradient: -gradient)
        with adept.scope("head"):
            row = adept.zeros(2, 3)
            row[0] = h[0].cpu().masked_fill(adept.tensor([True, False, False]), -math.inf).exp()
            root = (row.T.double() @ (wide * wide).double()).sqrt()
        table = adept.ones(32, 32, dtype=adept.float16, requires_grad=True)
        loss = root.sum() + h.detach().sum().cpu() + (table[0] * table[1]).sum()
    return adept.capture(loss, net)
