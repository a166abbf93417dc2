from pathlib import Path

from tests.safety.breaks import BREAKS


def test_each_break_still_fits_the_source_and_leaves_valid_python():
    for each in BREAKS:
        source = (Path(__file__).parents[2] / each.file).read_text()
        assert source.count(each.old) == 1, each.rule
        compile(source.replace(each.old, each.new), each.file, "exec")
