import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathology import Kind, Square, morisita
from pathology.morisita import bed_squares

COUNTS = st.lists(st.tuples(st.integers(1, 900), st.integers(1, 900)), min_size=5, max_size=40)


def squares(counts):
    return [Square(i, 0, 1000, tumour, immune) for i, (tumour, immune) in enumerate(counts)]


def scattered(column, row, **kinds):
    """Nuclei spread evenly over one square."""
    random = np.random.default_rng([column, row])
    kind = np.repeat([Kind[name.upper()] for name in kinds], list(kinds.values()))
    return (random.random((len(kind), 2)) + np.array([column, row])) * 256, kind


def kept(*parts):
    xy, kind = map(np.concatenate, zip(*parts, strict=True))
    return {(each.column, each.row): each for each in bed_squares(xy, kind)}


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
    assert "only 6 immune" in found.notes[1]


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
    [([], "No tumour"), ([(9, 9)] * 4, "needs 5 squares"), ([(9, 0)] * 5, "no immune")],
)
def test_an_undefined_index_is_missing_with_its_reason(counts, reason):
    found = morisita(squares(counts))
    assert found.value is found.interval is found.share_high is None
    assert reason in found.notes[0]


def test_a_square_needs_more_than_3200_nuclei_a_square_millimetre():
    assert set(kept(scattered(0, 0, tumour=210), scattered(1, 0, tumour=209))) == {(0, 0)}


def test_the_bed_takes_in_stroma_between_nests_but_not_mucosa_or_distant_tissue():
    nests = [scattered(column, row, tumour=500) for column in (0, 2, 4) for row in range(3)]
    found = kept(
        *nests,
        scattered(1, 1, stromal=200, immune=100),
        scattered(3, 1, epithelial=500, immune=100),
        scattered(8, 1, stromal=300, immune=300, tumour=8),
    )
    assert found[1, 1] == Square(1, 1, 300, 0, 100)
    assert len(found) == len(nests) + 1
