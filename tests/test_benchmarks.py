import math
import sys

import pytest

from benchmarks import __main__ as runner
from benchmarks.figures import Figure
from benchmarks.parts import Part
from benchmarks.peers import pyradiomics


def breaks(data, scratch):
    yield Figure("before", 1, most=2)
    raise RuntimeError("broken")


def giving(*figures, peers=()):
    return Part(lambda data, scratch: figures, peers)


PARTS = {
    "met": giving(Figure("a", 2, least=2), Figure("b", 1, most=1), Figure("no target", 9)),
    "slow": giving(Figure("a", 1.99, "times", least=2)),
    "large": giving(Figure("b", 1001, "MB", most=1000)),
    "unknown": giving(Figure("c", math.nan, most=10)),
    "alone": giving(Figure("a", 2, least=2), peers=(pyradiomics("no-such-python"),)),
    "broken": Part(breaks),
}


@pytest.mark.parametrize(
    ("part", "amiss"),
    [
        ("met", None),
        ("slow", "MISSED a: 1.99 times (target: at least 2)"),
        ("large", "MISSED b: 1,001 MB (target: at most 1,000)"),
        ("unknown", "MISSED c: not measured"),
        ("alone", "pyradiomics is missing. To get it: python3.11 -m venv"),
        ("broken", "FAILED broken"),
    ],
)
def test_only_a_measured_figure_within_its_target_passes(
    part, amiss, tmp_path, monkeypatch, capsys
):
    (tmp_path / "ct/colon").mkdir(parents=True)
    monkeypatch.setattr(runner, "all_parts", lambda *pythons: PARTS)
    monkeypatch.setattr(sys, "argv", ["benchmarks", str(tmp_path), part, "met"])
    with pytest.raises(SystemExit) as ended:
        runner.main()
    figures, _, summary = capsys.readouterr().out.partition("== Amiss")
    assert "holds  b: 1 (target: at most 1)" in figures
    assert ended.value.code == bool(amiss)
    assert amiss in summary if amiss else not summary
