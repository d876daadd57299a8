"""The source panel: which lines a pass holds, and the gradient and step of each."""

import io
import json
import random
import re
import runpy
import sys

import pytest

import adept
from adept import viz
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import answers
from tests.viz.looking import number, unpacked


@pytest.fixture
def run(tmp_path):
    def variables(text):
        path = tmp_path / "script.py"
        path.write_text(text, encoding="utf-8")
        with adept.record():
            return runpy.run_path(str(path), {"adept": adept, "nn": adept.nn})

    return variables


def reloaded(kept):
    file = io.BytesIO()
    kept.save(file)
    file.seek(0)
    return adept.load_pass(file)


def panel(model, step):
    """As the front end puts it together: {line: text}, {line: margin entry}, and the mark."""
    given = answers.answer(model, f"backward:{step}")
    slot = dict(
        re.findall(r'data-(listing|visit|mark)="([\d ]+)"', given[f"backward:{step}"]["html"])
    )
    lines, entries, visit = dict(given[f"listing:{slot['listing']}"]["lines"]), {}, slot["visit"]
    while visit is not None:
        margin = given[f"margin:{visit}"]
        above, last = margin["loop"] or (0, max(lines))
        for line in range(above + 1, last + 1):
            entries.setdefault(line, margin["lines"].get(line))
        visit = margin["parent"]
    first, start, last, stop = map(int, slot["mark"].split())
    marked = [lines[at] for at in lines if first <= at <= last]
    marked[-1] = marked[-1][:stop]
    return lines, {at: each for at, each in entries.items() if each}, "\n".join(marked)[start:]


def steps_on(model, line):
    return [n for n, step in enumerate(model.flow.steps, 1) if step.call.site.source.line == line]


SECRETS = '''\
password = "hunter1"
import contextlib
w = adept.tensor(
    [1.0, 2.0], requires_grad="hunter2" != "")
def f(x, token="hunter3"):  # hunter4
    """hunter5"""
    with contextlib.nullcontext(b'hunter6'), adept.scope("part"):
        # hunter7
        if token == """hunter8
            hunter9""": key = "hunter10"
        elif not token:
            key = "hunter11"
        else:
            key = "hunter12"; y = (
                # hunter13
                "é" and x
                * len("/home/ada/x.npy")
            ); key = "hunter14"
    try:
        raise KeyError("hunter15")
    except KeyError:
        match token:
            case "hunter3":
                return y.sum()
loss = f(w)
'''


@pytest.mark.parametrize("saved", [False, True])
def test_only_statements_that_ran_ops_and_their_headers_are_held(run, tmp_path, saved):
    kept = adept.capture(run(SECRETS)["loss"])
    kept.save(tmp_path / "pass.adept")
    model = ViewModel(reloaded(kept) if saved else kept)
    lines, _, marked = panel(model, 2)
    assert {at: " ".join(text.split()) for at, text in lines.items()} == {
        5: 'def f(x, token="…"):',
        7: 'with contextlib.nullcontext(b"…"), adept.scope("part"):',
        9: 'if token == "…"',
        10: ":",
        11: "elif not token:",
        13: "else:",
        14: "y = (",
        16: '"é" and x',
        17: '* len("…/x.npy")',
        18: ")",
        19: "try:",
        21: "except KeyError:",
        22: "match token:",
        23: 'case "…":',
        24: "return y.sum()",
    }
    assert marked.split() == ["x", "*", 'len("…/x.npy")']
    viz.graph(model.record).save(tmp_path / "page.html")
    page = unpacked((tmp_path / "page.html").read_text())
    assert "y.sum()" in page and "hunter" not in page
    assert b"hunter" not in (tmp_path / "pass.adept").read_bytes()


LOOPS = """\
def f(x):
    h = x * 2
    for t in range({}):
        {}:
            h = h * (t + 2)
        {}:
            h = h * 3
    return h * 5
w = adept.tensor(1.0, dtype=adept.float64, requires_grad=True)
loss = f(f(w))
"""


@pytest.mark.parametrize("seed", range(12))
def test_the_margin_is_of_this_call_and_this_turn(run, seed):
    chance = random.Random(seed)
    turns = chance.randint(1, 5)
    chosen = [t for t in range(turns) if chance.random() < 0.5]
    if seed % 2:
        first, second = range(turns), chosen
        text = LOOPS.format(turns, "with adept.enable_grad()", f"if t in {chosen}")
    else:
        first, second = chosen, set(range(turns)) - set(chosen)
        text = LOOPS.format(turns, f"if t in {chosen}", "else")
    model = ViewModel(adept.capture(run(text)["loss"]))
    ran = []  # call, turn, line and factor of each op
    for call in range(2):
        ran.append((call, None, 2, 2))
        for t in range(turns):
            ran += [(call, t, 5, t + 2)] * (t in first) + [(call, t, 7, 3)] * (t in second)
        ran.append((call, None, 8, 5))
    ran.reverse()
    gradients = [1]
    for *_, factor in ran:
        gradients.append(gradients[-1] * factor)
    for step, (call, turn, _, _) in enumerate(ran, 1):
        expected = {}
        for other, (its_call, its_turn, line, _) in enumerate(ran, 1):
            if its_call == call and (None in (turn, its_turn) or turn == its_turn):
                expected.setdefault(line, other)
        _, entries, _ = panel(model, step)
        assert {line: entry[1] for line, entry in entries.items()} == expected
        for _, goto, arrival, reading, *_ in entries.values():
            assert arrival == goto - 1
            assert number(reading) == pytest.approx(gradients[goto - 1], rel=1e-3)


NESTED = """\
class Level(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.inner = Level(depth - 1) if depth else nn.Identity()
    def forward(self, x):
        a, b = (part * 2 for part in x.chunk(2))
        y = self.inner(adept.cat([a, b]))
        return y * 3
loss = Level(1)(adept.ones(4, requires_grad=True)).sum()
"""


def test_a_module_within_one_of_its_own_class_has_its_own_margin(run):
    model = ViewModel(adept.capture(run(NESTED)["loss"]))
    outer, inner = steps_on(model, 8)
    for step, readings in [(outer, ["‖36‖", "‖2‖"]), (inner, ["‖18‖", "‖6‖"])]:
        _, entries, marked = panel(model, step)
        assert [entries[line][3] for line in (7, 8)] == readings
        assert marked == "y * 3" and 6 in entries
    assert all(set(panel(model, step)[1]) == {6, 7, 8} for step in steps_on(model, 6))


def test_what_is_sent_grows_as_the_function_does(run):
    def size(lines):
        text = "h = adept.ones(2, requires_grad=True)\n" + "h = h * 1.01\n" * lines
        model = ViewModel(adept.capture(run(f"{text}loss = h.sum()")["loss"]))
        questions = [f"backward:{step}" for step in range(lines)]
        return len(json.dumps(answers.prepare(model, questions, 10**9)))

    assert size(200) < 4.2 * size(50)


def test_code_without_source_says_so():
    variables = {"w": adept.ones(2, requires_grad=True)}
    with adept.record():
        loss = eval("(w * 2).sum()", variables)
    html = answers.answer(ViewModel(adept.capture(loss)), "backward:1")["backward:1"]["html"]
    assert "source not available" in html


BRANCHES = """\
def f(x, early):
    if early:
        return x * 2
    y = x * 3
    return y * 5
loss = f(f(f(adept.tensor(1.0, requires_grad=True), True), False), False)
"""


def test_calls_that_take_other_branches_are_kept_apart(run):
    model = ViewModel(reloaded(adept.capture(run(BRANCHES)["loss"])))
    steps = [{line: entry[1] for line, entry in panel(model, n)[1].items()} for n in (1, 3, 5)]
    assert steps == [{4: 2, 5: 1}, {4: 4, 5: 3}, {3: 5}]


def test_under_a_debugger_a_call_begins_where_the_code_goes_back(run):
    before = sys.gettrace()
    sys.settrace(lambda *event: None)
    try:
        loss = run(BRANCHES)["loss"]
    finally:
        sys.settrace(before)
    model = ViewModel(adept.capture(loss))
    assert not any(call.invocation for call in model.record.calls)
    assert {line: entry[1] for line, entry in panel(model, 1)[1].items()} == {4: 2, 5: 1}
