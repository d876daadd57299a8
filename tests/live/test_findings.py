"""Whole programs, sick and healthy, in both frameworks."""

import contextlib
import linecache

import pytest

from adept.viz import watch
from tests.live import sick_loops
from tests.live.correct_loops import LOOPS
from tests.support import sick_training

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's own


def findings_of(program, framework, *args, may_raise=False):
    with contextlib.suppress(*[RuntimeError] * may_raise), watch() as w:
        program(framework, *args)
    for finding in w.findings:
        assert finding.iteration is not None
        assert w._pass_for(finding).findings[0].finding == finding
    return w.findings


def blamed_line(finding):
    return linecache.getline(finding.source.file, finding.source.line)


@pytest.mark.parametrize("name", sick_training.CASES)
def test_a_reported_fault_is_found_once_at_its_line_and_its_twin_is_silent(framework, name):
    program = sick_training.CASES[name]
    (finding,) = findings_of(program, framework, True, may_raise=name == "state_not_detached")
    assert "# culprit" in blamed_line(finding)
    assert findings_of(program, framework, False) == []


@pytest.mark.parametrize("name", sick_loops.CASES)
def test_a_slip_in_the_loop_is_named_whatever_its_spelling(framework, name):
    program, (kind, cause) = sick_loops.CASES[name], sick_loops.KINDS[name]
    (finding,) = findings_of(program, framework, True, may_raise=kind == "carried_graph")
    assert finding.kind in kind.split(" or ") and cause in (None, finding.cause)
    assert "# culprit" in blamed_line(finding)
    assert findings_of(program, framework, False) == []


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_that_only_looks_wrong_is_silent(framework, name):
    assert findings_of(LOOPS[name], framework) == []


def test_a_new_leaf_is_found_with_an_optimizer_from_before_the_watch(framework):
    model = framework.nn.Linear(3, 1)
    optimizer = framework.optim.SGD(model.parameters(), 0.1)
    with watch() as w:
        for _ in range(4):
            model(framework.ones(3)).sum().detach().requires_grad_().backward()
            optimizer.step()
    assert [finding.cause for finding in w.findings] == ["detach"]
