import numpy as np
import pytest

from pathology.nuclei import Kind, Network, Nuclei, Reading
from training.nuclei import augment, score, tiles, transfer, views


def tile_of(xy_um, kinds):
    """A white tile with a blue square of 5 µm at each place."""
    xy, ids = np.array(xy_um) / tiles.SPACING_UM - 0.5, np.zeros((256, 256), np.uint16)
    for number, (x, y) in enumerate(np.ceil(xy).astype(int), 1):
        ids[y - 10 : y + 10, x - 10 : x + 10] = number
    rgb = np.where(ids[..., None] > 0, (90, 70, 160), 255).astype(np.uint8)
    return tiles.Tile("drawn", tiles.Labels.OUTLINES, rgb, xy, np.array(kinds), ids)


def test_f_scores_on_a_case_worked_by_hand():
    true = tile_of([(10, 10), (30, 10), (10, 30), (50, 50)], [0, 0, 2, 3])
    xy_um = np.array([(12.9, 10), (30, 10), (10, 30), (50, 53.1)])
    kinds = np.array([Kind.EPITHELIAL, Kind.IMMUNE, Kind.IMMUNE, Kind.STROMAL], np.uint8)
    scores = score.f_scores([true], [Nuclei(xy_um, kinds, np.zeros(4, bool))])
    assert scores["detection"] == 6 / 8
    assert scores["epithelial"] == scores["inflammatory"] == 2 / 4
    assert scores["spindle"] == 0


def test_pooled_dice_weighs_a_tile_by_its_nuclei():
    one, two = tile_of([(10, 10)], [0]), tile_of([(10, 10), (30, 30)], [0, 0])
    found = score.dice([one, two], [one.ids > 0, one.ids > 0])
    assert found == pytest.approx({"pooled": 4 / 5, "mean": (1 + 2 / 3) / 2})


def test_positive_cells_are_paired_one_to_one():
    true = np.array([(0.0, 0), (5, 0), (20, 0)])
    assert transfer.pair_count(true, np.array([(2.6, 0), (8.9, 0), (24.1, 0)])) == 2
    assert transfer.pair_count(true, np.array([(20.0, 0), (21, 0)])) == 1


@pytest.mark.parametrize("seed", range(5))
def test_a_views_offsets_lead_to_the_peak_of_its_centre_map(seed):
    view = views.random_view(np.random.default_rng(seed), tile_of([(32, 32)], [2]), 128)
    inside = view.kind[0] == tiles.IMMUNE
    votes = (np.indices(inside.shape)[::-1] + view.offset)[:, inside].T
    peak = np.unravel_index(view.centre.argmax(), inside.shape)[::-1]
    assert inside.sum() > 40
    assert np.abs(votes - peak).max() <= 0.501


def test_the_simulated_marker_browns_the_cells_that_it_says():
    tile = tile_of([(x, y) for x in (10, 30, 50) for y in (10, 30, 50)], [tiles.IMMUNE] * 9)
    rgb, ids = tile.rgb[::2, ::2] / np.float32(255), tile.ids[::2, ::2].copy()
    warmth = {True: [], False: []}
    for seed in range(10):
        random = np.random.default_rng(seed)
        stained, marked = augment.immunostain(random, rgb, ids, np.append(6, tile.kinds))
        for number in range(1, 10):
            red, _, blue = stained[ids == number].mean(axis=0)
            warmth[bool(marked[number])].append(red / blue)
    assert np.median(warmth[True]) > 1 > np.median(warmth[False])


def test_the_shipped_network_keeps_its_scores_on_the_consep_test_set(data):
    labelled, network = tiles.consep(data, "test"), Network()
    maps = [score.run(network, tile) for tile in labelled]
    scores = score.f_scores(labelled, [each.nuclei() for each in maps])
    assert len(labelled) == 14
    # A little under the card's figures, since one changed centre can re-pair a whole tile.
    floors = {"detection": 0.755, "epithelial": 0.66, "inflammatory": 0.625, "spindle": 0.55}
    assert {name: scores[name] for name, floor in floors.items() if scores[name] < floor} == {}
    assert score.dice(labelled, [score.foreground(each, Reading()) for each in maps])["mean"] > 0.81


def test_the_shipped_network_keeps_its_scores_on_other_sources(data):
    network = Network()
    assert transfer.positive_cells(data, network)["F1"] > 0.68
    counts = transfer.mucosa_kinds(data, network)
    assert counts[Kind.EPITHELIAL] > 1.5 * counts[Kind.TUMOUR]
