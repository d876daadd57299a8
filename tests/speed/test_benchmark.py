"""The benchmark's arithmetic, on a clock that the test moves."""

import pytest

from benchmarks import timing


def test_timers_take_turns_and_a_rare_cost_counts():
    now, order = [0.0], []

    def taking(name, seconds):
        def action():
            order.append(name)
            now[0] += seconds * (4 if len(order) == 10 else 1)

        return timing.timer(action, lambda: now[0])

    ours, theirs = timing.in_turn([taking("a", 3.0), taking("b", 2.0)], 3)
    assert "".join(order) == "aaabbb" + "ab" + "ba" + "ab"
    assert (ours, theirs) == ([3, 12, 3], [2, 2, 2])
    assert timing.ratio(ours, theirs) == pytest.approx(3)


def test_a_table_is_markdown(capsys):
    timing.print_table("Title", ["name", "ratio"], [["x", 1.234]])
    assert (
        capsys.readouterr().out == "\n### Title\n\n| name | ratio |\n| --- | --- |\n| x | 1.23 |\n"
    )
