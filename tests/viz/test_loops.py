import gc
import itertools
import linecache
import random
import sys
import weakref
from contextlib import nullcontext

import pytest

import adept
from adept import nn
from adept.capturing.loops import turns as retracing
from adept.graph import activations
from adept.viz.scene.groups import Group
from adept.viz.scene.outline import Outline
from tests.records.files import reloaded
from tests.viz.test_outline import at, check_whole, labels, outline_of

pytestmark = pytest.mark.usefixtures("recording")

_FILES = itertools.count()


def run(source, has_source=True, **names):
    """The variables of a program, which starts from the leaf `h`."""
    file = f"program{next(_FILES)}.py"
    if has_source:
        linecache.cache[file] = len(source), None, source.splitlines(True), file
    names |= {"adept": adept, "nn": nn, "h": adept.tensor(0.5, requires_grad=True)}
    exec(compile(source, file, "exec"), names)
    return names


def loops_of(source, **options):
    """The outline of a program's `h`, with its loops folded however small it is."""
    outline = outline_of(run(source, **options)["h"].sum().exp())
    if not any(group.kind == "loop" for group in outline.groups):
        outline.divide(outline.root)
    check_whole(outline)
    return outline


class Program:
    """Random loops, branches and functions. Each op adds its own number, by which it is known."""

    def __init__(self, seed, is_plain):
        """With `is_plain`, every turn runs an op outside any branch or inner loop."""
        self.random, self.is_plain = random.Random(seed), is_plain
        self.functions, self.names = [], itertools.count()
        body = self.loop(0)
        self.source = "\n".join([*self.functions, *body, ""])
        self.running, self.truth, self.totals = [], [], []

    def op(self):
        return [self.random.choice(["h = h + op()", "h = h.add(op())", "h = Add()(h, op())"])]

    def block(self, depth, in_loop):
        count = self.random.randint(1, 3)
        return [line for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        kind = self.random.choice(["op", "op", "if", "else", "loop", "call", "jump", "unused"])
        if depth > 3 or kind == "op":
            return self.op()
        if kind == "unused":
            return ["h.sin()"]
        if kind == "jump":
            jump = self.random.choice(["continue", "continue", "h.cos(); break"])
            return [f"if coin(): {jump}"] if in_loop else self.op()
        if kind == "loop":
            return self.loop(depth + 1)
        if kind == "call":
            name, body = f"f{next(self.names)}", self.op() + self.block(depth + 1, False)
            self.functions += [f"def {name}(h):", *indented([*body, "return h"])]
            return [f"h = {name}(h)"]
        lines = ["if coin():", *indented(self.block(depth + 1, in_loop))]
        return lines + (["else:", *indented(self.block(depth + 1, in_loop))] * (kind == "else"))

    def loop(self, depth):
        count, name = self.random.randint(1, 5), f"n{next(self.names)}"
        kind = self.random.choice(["literal", "for", "while", "comprehension"])
        if kind == "comprehension":
            branches = ["if coin() else h.add(op())", "if coin() else h"] * (not self.is_plain)
            item = f"h + op() {self.random.choice(['', *branches])}"
            made = f"hs = [{item} for _ in turns({count})]"
            return ["begin()", made, "end()", "h = sum(hs)", *self.op()]
        body = ["turn()", *self.op() * self.is_plain, *self.block(depth, True)]
        head = {
            "literal": [f"for _ in range({count}):"],
            "for": [f"for _ in range(int({count})):"],
            "while": [f"{name} = 0", f"while ({name} := {name} + 1) <= {count}:"],
        }
        return ["begin()", *head[kind], *indented(body), "end()"]

    def run(self):
        def begin():
            self.running.append([0])

        def turn():
            self.running[-1][0] += 1

        def turns(count):
            for _ in range(count):
                yield turn()

        def op():
            self.truth.append([(loop, loop[0]) for loop in self.running])
            return 1000 + len(self.truth) - 1

        class Add(nn.Module):
            def forward(self, h, number):
                return h * 1.0 + number

        def coin():
            return self.random.random() < 0.5

        names = {each.__name__: each for each in (begin, turn, turns, op, coin, Add)}
        return run(self.source, end=self.running.pop, **names)["h"] * 2.0


def indented(lines):
    return [f"    {line}" for line in lines]


def nesting(turn):
    return [] if turn is None else [*nesting(turn[0].within), turn]


@pytest.mark.parametrize("is_plain", [True, False])
def test_every_turn_is_numbered_truly_or_said_to_be_a_guess(is_plain):
    certain = guessed = 0
    for seed in range(120):
        program = Program(seed, is_plain)
        with adept.record() if seed % 2 else nullcontext():
            kept = adept.capture(program.run())
        kept = kept if seed % 10 else reloaded(kept)
        same = {}
        for call in kept.calls:
            if not (type(call.inputs[-1]) is int and call.inputs[-1] >= 1000):
                continue
            truth, found = program.truth[call.inputs[-1] - 1000], nesting(call.turn)
            for loop, number in found:
                guessed += loop.is_guess
                assert not (is_plain and loop.is_guess), (seed, loop.line, program.source)
                if not loop.is_guess:
                    certain += 1
                    matches = [x for x, n in truth if (n, x[0]) == (number, loop.turns)]
                    same[loop] = same.get(loop, set(map(id, matches))) & set(map(id, matches))
                    assert same[loop], (seed, program.source)
            if is_plain:
                told = [(number, loop.turns) for loop, number in found if loop.turns > 1]
                assert told == [(number, loop[0]) for loop, number in truth if loop[0] > 1]
        check_whole(Outline(kept))
    assert certain > 2000
    assert guessed < certain


RECURRENT = """
i2h, h2h, xs = nn.Linear(2, 2), nn.Linear(2, 2), adept.ones(50, 2)
h, loss, steps = adept.zeros(2), 0, 50
for t in range(steps):
    h = adept.tanh(i2h(xs[t]) + h2h(h) + t)
    {}
h = loss + h.sum()
"""


@pytest.mark.parametrize(
    "branch",
    [
        "if t >= 10: loss = loss + h.sum()",
        "if t % 10 == 0: h = h * 0.5",
        "if t == 0: h = h + 1.0",
        "if t % 2: h = h.sin()\n    else: h = h.cos()",
        "if t % 3: continue\n    loss = loss + h.mean()",
        "for _ in range(t % 3): h = h.sin()",
        "loss = loss + sum([h[0], h[1], h[0]])",
        "try: h = h.view(2 + t % 2)\n    except RuntimeError: h = h.sin()",
    ],
)
def test_fifty_steps_are_fifty_whatever_branches_run(branch):
    outline = loops_of(RECURRENT.format(branch))
    assert labels(outline.root) == ["loop ×50"]
    assert at(outline, "loop").detail == "for t in range(steps)"
    seventh = at(outline, "iteration 7")
    calls = outline.calls[seventh.start : seventh.stop]
    assert [call.inputs[1] for call in calls if type(call.inputs[-1]) is int][:1] == [6]


@pytest.mark.parametrize(
    ("source", "label"),
    [
        ("for t in range(9):\n h = h.softmax(0).sin() if t % 2 else h.cos()", "loop ×9"),
        ("for t in range(9):\n h = nn.functional.normalize(h[None], dim=0)[0]", "loop ×9"),
        ("for t in range(9): h = h.tanh()", "tanh ×9"),
        ("h = sum(h * t for t in range(9))", "loop ×9"),
        ("h = adept.stack([(h * t).sin() for t in range(9)])", "loop ×9"),
        ("while h < 9: h = (h + 1).abs()", "loop ×9"),
        ("def f(h):\n for t in range(9): yield h * t\nfor x in f(h): h = h + x", "loop ×9"),
        ("for t in range(18):\n if t % 2: continue\n h = h.sin() + 1", "loop ×9 (guess)"),
        ("n = 3\nfor i in range(n):\n for j in range(n): h = h.sin() + 1", "loop ×9 (guess)"),
        ("for i in range(9):\n for j in range(4): h = h.sin() + 1", "loop ×9"),
        ("n = 9\ndef f(h):\n for j in range(n): h = h + 1\n return h\n"
         "for i in range(n): h = f(h)", "loop ×9"),
        ("h = [h]\nfor t in range(9): h = [x.sin() + 1 for x in h]\nh = h[0]",
         "loop ×9" + " (guess)" * (sys.version_info >= (3, 12))),  # where it has no frame
        ("for t in range(9):\n x = h.sin()\n if t < 7: h = x + 1", "loop ×7 of 9"),
    ],
)  # fmt: skip
def test_a_loop_reads_as_it_ran(source, label):
    assert labels(loops_of(source).root) == [label]


def test_turns_keep_their_numbers_when_the_first_are_not_in_the_pass():
    source = "w = h\nfor t in range(90):\n h = (h * w).sin()\n if t == 9: h = h.detach()\n"
    outline = loops_of(source)
    turns = [group.name for group in outline.groups if group.kind == "turn"]
    assert turns[-1] == "iteration 90"
    assert len(turns) == at(outline, "loop").repeats


def test_without_source_the_count_is_a_guess():
    outline = loops_of(RECURRENT.format("if t >= 10: loss = loss + h.sum()"), has_source=False)
    assert labels(outline.root) == ["loop ×50 (guess)"]
    assert at(outline, "iteration 7").label == "iteration ~7"


def test_a_cell_in_a_loop_reads_as_iterations():
    source = "cell, s = nn.LSTMCell(2, 2), None\nfor x in adept.ones(8, 1, 2): s = cell(x, s)\n"
    outline = loops_of(source + "h = s[0]")
    assert labels(at(outline, "loop")) == [f"iteration {n}" for n in range(1, 9)]


def test_layers_are_no_loop():
    layers = "[m for _ in range(20) for m in (nn.Linear(1, 1), nn.ReLU())]"
    for use in ("h = nn.Sequential(*layers)(h[None])", "h = h[None]\nfor f in layers: h = f(h)"):
        outline = loops_of(f"layers = nn.Sequential(*{layers})\n{use}")
        assert [group for group in outline.groups if group.label.startswith("layers ")]
        assert not [group for group in outline.groups if "×" in group.label]


def test_siblings_have_labels_of_their_own():
    outline = loops_of("""
blocks, h = nn.ModuleDict({"blocks": nn.ModuleList(nn.Linear(1, 1) for _ in range(9))}), h[None]
for n, block in enumerate(blocks["blocks"]):
    h = block(h)
    if n % 3 == 2: h = h.sin()
for _ in range(20): h = h.sin() + 1
for _ in range(20): h = h.cos() + 1
h = blocks["blocks"][0](blocks["blocks"][0](h).sin())
""")
    assert labels(outline.root) == [
        *("blocks.0–2", "blocks.3–5", "blocks.6–8", "loop ×20, line 6", "loop ×20, line 7"),
        *("blocks.0", "blocks.0 (call 2)"),
    ]


@pytest.mark.parametrize("bidirectional", [False, True])
def test_the_layers_and_steps_of_an_lstm(bidirectional):
    lstm = nn.LSTM(3, 4, 3, bidirectional=bidirectional)
    outline = outline_of(lstm(adept.randn(20, 2, 3))[0].sum())
    found = [group.label for group in outline.groups if group.kind == "loop"]
    assert found.count("loop ×20") == 3 + 3 * bidirectional
    assert found[0] == "loop ×3" and not any("guess" in label for label in found)


def test_a_long_running_function_forgets_its_oldest_visits(monkeypatch):
    monkeypatch.setattr(activations, "_REMEMBERED", 64)
    monkeypatch.setattr(retracing, "_MARGIN", 8)
    w = adept.tensor(0.5, requires_grad=True)
    for _ in range(100):
        h = w * 2
        for _ in range(10):
            h = h.sin() + 1
    assert len(sys._getframe().f_trace.offsets) <= 128
    assert {call.turn[1] for call in adept.capture(h).calls[1:]} == set(range(1, 11))


def test_a_function_is_not_kept_alive_by_its_ops():
    def function(x):
        local = Group("", "root", []).walk()
        return x.sin(), weakref.ref(local)

    gc.disable()
    try:
        _, local = function(adept.tensor(0.5, requires_grad=True))
        assert local() is None
    finally:
        gc.enable()


def test_a_debugger_keeps_its_frames_and_sees_every_line():
    lines = []

    def trace(frame, event, _):
        lines.extend([frame.f_lineno] * (event == "line"))
        return trace if frame.f_code.co_filename.startswith("program") else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        h = run("for t in range(40):\n h = h.sin() + 1")["h"]
    finally:
        sys.settrace(before)
    assert lines.count(2) == 40
    assert not [group for group in outline_of(h).groups if group.kind == "loop"]
