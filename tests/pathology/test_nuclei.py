import numpy as np
import onnxruntime
import pytest
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

from pathology.folding import folded_darkness, unfolded
from pathology.instances import grow, nearest, peaks
from pathology.nuclei import CONTEXT_PX, SPACING_UM, Kind, Maps, Network, providers


@pytest.fixture(scope="module")
def network():
    return Network()


@pytest.fixture(scope="module")
def tumour(data):
    return np.asarray(Image.open(data / "nuclei/consep/train/train_1.png").convert("RGB").reduce(2))


def perfect_maps(ids, kinds, marked=()):
    """What a faultless network would say of a picture of ids."""
    y, x = np.indices(ids.shape)
    centre, offset = np.full(ids.shape, -9.0), np.zeros((2, *ids.shape))
    label = np.full((len(Kind) + 1, *ids.shape), -9.0)
    for number, kind in enumerate(kinds, 1):
        own = ids == number
        away = np.array([x[own].mean() - x, y[own].mean() - y])
        centre = np.maximum(centre, 3 - np.hypot(*away))
        offset[:, own] = away[:, own]
        label[kind, own] = 9
        label[-1, own] = 9 if number in marked else -9
    planes = centre, np.where(ids > 0, 9, -9), offset, label[:, ::2, ::2]
    return Maps(*(each.astype(np.float32) for each in planes))


def test_a_small_nucleus_does_not_take_the_end_of_a_long_one_beside_it():
    ids = np.zeros((40, 60), int)
    ids[10:17, 5:42], ids[17:24, 34:41] = 1, 2
    nuclei, found = perfect_maps(ids, [Kind.STROMAL, Kind.IMMUNE], marked=[2]).segment()
    assert nuclei.xy_um.tolist() == [[11.75, 6.75], [18.75, 10.25]]
    assert nuclei.kind.tolist() == [Kind.STROMAL, Kind.IMMUNE]
    assert nuclei.dab.tolist() == [False, True]
    assert (found == ids).all()


def test_each_pixel_goes_to_the_nearest_point_in_reach():
    ids = nearest((1, 10), np.array([0, 0]), np.array([1, 4]), 2)
    assert ids.tolist() == [[1, 1, 1, 2, 2, 2, 2, 0, 0, 0]]


def test_a_piece_that_is_cut_off_from_its_nucleus_is_dropped():
    ids = np.array([[1, 1, 1, 2, 2, 2, 2, 1, 1, 0, 2]] * 3)
    offset = np.array([np.where(ids == 1, 1, 4) - np.arange(11), 0 * ids], np.float32)
    kept = grow(np.float32(ids > 0), offset, 0.5, np.array([1, 1]), np.array([1, 4]))
    assert kept.tolist() == [[1, 1, 1, 2, 2, 2, 2, 0, 0, 0, 0]] * 3


def test_a_flat_top_is_one_peak_and_a_low_one_is_none():
    evidence = np.zeros((9, 20), np.float32)
    evidence[2:4, 2:4], evidence[3, 6], evidence[8, 19], evidence[0, 12] = 0.8, 0.7, 0.6, 0.4
    assert np.transpose(peaks(evidence, 0.5)).tolist() == [[2, 2], [8, 19]]


def test_folding_and_unfolding_keep_each_pixel_in_its_place():
    rgb = np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype=np.uint8)
    folded = folded_darkness(rgb)[0]
    assert folded[1, 2].tolist() == (255 - rgb[2:, 4:]).ravel().tolist()
    by_colour = folded.reshape(2, 3, 4, 3).swapaxes(2, 3).reshape(2, 3, 12)
    assert (unfolded(by_colour, -1.0, 255) == rgb.transpose(2, 0, 1)).all()


def test_every_nucleus_has_one_piece_around_its_centre(network, tumour):
    maps = network(tumour)
    nuclei, ids = maps.segment()
    x, y = (nuclei.xy_um // SPACING_UM).astype(int).T
    assert len(x) > 500
    assert (nuclei.xy_um == maps.nuclei().xy_um).all()
    assert (ids[y, x] == np.arange(len(x)) + 1).all()
    boxes = enumerate(ndimage.find_objects(ids), 1)
    assert {ndimage.label(ids[box] == number)[1] for number, box in boxes} == {1}


def test_with_the_whole_receptive_field_a_cut_changes_no_nucleus(network, tumour):
    def inner(corner):
        nuclei, ids = network(tumour[corner:, corner:]).segment()
        xy_px = nuclei.xy_um / SPACING_UM + corner
        kept = (xy_px > 240).all(axis=1)
        areas = np.bincount(ids.ravel())[1:]
        return np.column_stack([xy_px, nuclei.kind, nuclei.dab, areas])[kept].tolist()

    assert len(inner(0)) > 100
    assert inner(128) == inner(0)


def test_the_context_is_enough_to_find_the_same_nuclei_beside_a_cut(network, tumour):
    whole, beside = KDTree(network(tumour).nuclei().xy_um), []
    for cut in (64, 160, 256, 352):
        xy_um = network(tumour[:, cut : cut + 128]).nuclei().xy_um
        near = np.abs(xy_um[:, 0] / SPACING_UM - CONTEXT_PX - 8) < 8
        beside += [*xy_um[near] + (cut * SPACING_UM, 0)]
    assert len(beside) > 50
    assert np.mean(whole.query(beside)[0] <= 1) > 0.97


@pytest.mark.parametrize("size", [(1, 1), (17, 50), (128, 128)])
@pytest.mark.parametrize("grey", [235, 255])
def test_glass_of_any_size_has_no_nuclei(network, size, grey):
    nuclei, ids = network(np.full((*size, 3), grey, np.uint8)).segment()
    assert nuclei.xy_um.shape == (0, 2)
    assert ids.shape == size
    assert not ids.any()


@pytest.mark.parametrize(
    ("available", "chosen"),
    [(["Azure", "CPU"], ["CPU"]), (["Tensorrt", "CUDA", "CPU"], ["CUDA", "CPU"])],
)
def test_a_gpu_comes_first_and_a_remote_provider_never(monkeypatch, available, chosen):
    def named(names):
        return [f"{name}ExecutionProvider" for name in names]

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: named(available))
    assert providers() == named(chosen)


@pytest.mark.parametrize(
    ("rival", "read"),
    [(Kind.STROMAL, Kind.IMMUNE), (Kind.TUMOUR, Kind.TUMOUR), (Kind.DEBRIS, Kind.DEBRIS)],
)
def test_a_doubtful_nucleus_is_immune_only_where_that_cannot_inflate_the_index(rival, read):
    maps = perfect_maps(np.pad(np.ones((9, 9), int), 10), [Kind.IMMUNE])
    maps.label[rival] = maps.label[Kind.IMMUNE] - 0.5
    assert maps.nuclei().kind.tolist() == [read]
