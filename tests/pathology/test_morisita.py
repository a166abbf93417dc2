import json
import sys
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathology import Cells, Kind, Square, Tessellation, morisita
from pathology.bed import Regions
from pathology.morisita import contributions
from pathology.tessellation import tessellate
from tests.support.slides import scattered

COUNTS = st.lists(st.tuples(st.integers(1, 900), st.integers(1, 900)), min_size=5, max_size=40)


def squares(counts):
    return [Square(i, 0, 1000, tumour, immune) for i, (tumour, immune) in enumerate(counts)]


def kept(*parts, way=Tessellation.SQUARES, bed=None, counted=None):
    everywhere = np.ones((4, 12), bool)
    bed, counted = (everywhere if each is None else each for each in (bed, counted))
    tiles = tessellate(Cells.joined(parts), Regions(bed, ~everywhere, counted), way)
    return {(each.column, each.row): each for each in tiles.counts}


def test_the_index_of_the_public_labels(data):
    expected = json.loads((data / "slides/expected.json").read_text())
    found = morisita(Square(**each) for each in expected["squares"])
    assert found.value == pytest.approx(expected["morisita"], abs=5e-5)
    assert found.interval[0] < found.value < found.interval[1]
    assert "only 7 squares" in found.notes[0]


def test_a_case_worked_by_hand():
    # Shares 0.2 each, and (0.5, 0.5, 0, 0, 0): 2 × 0.2 / (0.2 + 0.5).
    found = morisita(squares([(10, 3), (10, 3), (10, 0), (10, 0), (10, 0)]))
    assert found.value == pytest.approx(4 / 7)
    assert contributions(np.array([(1, 1), (3, 1)])) == pytest.approx([2 / 9, 6 / 9])
    assert "only 6 immune" in found.notes[1]


@patch.dict(vars(sys.modules[morisita.__module__]), RESAMPLES=50)
@given(counts=COUNTS, factor=st.integers(2, 9))
def test_properties(counts, factor):
    index = morisita(squares(counts))
    assert morisita(squares(counts[::-1])) == index
    assert morisita(squares([(t, i * factor) for t, i in counts])).value == pytest.approx(
        index.value
    )
    assert morisita(squares([(t, t * factor) for t, _ in counts])).value == pytest.approx(1)
    assert morisita(squares([x for t, i in counts for x in ((t, 0), (0, i))])).value == 0


@pytest.mark.parametrize(
    ("counts", "reason"),
    [([(0, 9)] * 5, "no tumour"), ([(9, 9)] * 4, "needs 5 squares"), ([(9, 0)] * 5, "no immune")],
)
def test_an_undefined_index_is_missing_with_its_reason(counts, reason):
    found = morisita(squares(counts))
    assert found.value is found.interval is found.share_high is None
    assert reason in found.notes[0]


def test_a_square_needs_more_than_3200_nuclei_a_square_millimetre():
    assert set(kept(scattered(0, 0, tumour=210), scattered(1, 0, tumour=209))) == {(0, 0)}


def test_a_square_needs_a_quarter_of_bed_and_counts_no_nucleus_in_mucosa():
    bed, counted = np.zeros((4, 12), bool), np.ones((4, 12), bool)
    bed[0, :7] = True
    counted[2:] = False
    parts = [scattered(column, 0, tumour=400, immune=200) for column in range(3)]
    (square,) = kept(*parts, bed=bed, counted=counted).values()
    above = parts[0].kind[parts[0].xy_um[:, 1] < 128]
    assert square == Square(0, 0, len(above), *np.bincount(above)[[Kind.TUMOUR, Kind.IMMUNE]])


def test_voronoi_cells_worked_by_hand():
    # Seeds at x = 128 and 384 part at 256, and the third square has none: it joins the second.
    seeds = Cells(np.array([[128.0, 128], [384, 128]]), np.zeros(2, "u1"))
    parts = [scattered(column, 0, immune=n) for column, n in enumerate((250, 300, 119))]
    assert kept(seeds, *parts, way=Tessellation.VORONOI) == {
        (0, 0): Square(0, 0, 251, 1, 250),
        (1, 0): Square(1, 0, 420, 1, 419),
    }
    # Twice the area needs more than 419.4 nuclei.
    parts[2] = scattered(2, 0, immune=118)
    assert set(kept(seeds, *parts, way=Tessellation.VORONOI)) == {(0, 0)}


@given(tumour=st.lists(st.integers(1, 200), min_size=3, max_size=3))
def test_both_tessellations_share_out_the_same_nuclei(tumour):
    parts = [scattered(i, 0, tumour=n, immune=400) for i, n in enumerate(tumour)]
    for way in Tessellation:
        found = kept(*parts, way=way).values()
        assert (sum(x.tumour for x in found), sum(x.immune for x in found)) == (sum(tumour), 1200)
