"""The benchmark's arithmetic, on a clock that the test moves."""

import pytest

from benchmarks import timing


def test_a_slow_round_does_not_move_the_ratio(monkeypatch):
    now, order = [0.0], []

    def taking(name, seconds):
        def action():
            order.append(name)
            now[0] += seconds * (5 if len(order) in (7, 8) else 1)  # the second round

        return action

    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])
    ours, theirs = timing.in_turn([taking("a", 3.0), taking("b", 2.0)], 3, lambda: now[0])
    assert "".join(order) == "aabb" + "ab" + "ba" + "ab"
    assert (ours, theirs) == ([3, 15, 3], [2, 10, 2])
    assert timing.ratio(ours, theirs) == pytest.approx(1.5)


def test_a_table_is_markdown(capsys):
    timing.print_table("Title", ["name", "ratio"], [["x", 1.234]])
    assert (
        capsys.readouterr().out == "\n### Title\n\n| name | ratio |\n| --- | --- |\n| x | 1.23 |\n"
    )
