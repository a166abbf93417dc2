import csv
import json
import re
from dataclasses import replace

import highdicom
import numpy as np
import pytest
import typer
from highdicom import ann, sr
from PIL import Image
from pydicom import dcmread, uid
from pydicom.sr.codedict import codes
from shapely import Polygon, contains_xy
from shapely.geometry import shape
from typer.testing import CliRunner

import pathology
from dicom_io.errors import DicomError
from dicom_io.instances import Role, read_instance
from ecorad_node.cli.slide import slide as slide_command
from ecorad_node.cli.slide import slide_reference
from ecorad_node.errors import NodeError
from ecorad_node.measure.slides import measure_slides
from ecorad_node.remarks import Remarks
from ecorad_node.report.chain import next_report
from ecorad_node.rules.slides import choose_slides
from ecorad_node.settings import Settings
from ecorad_node.slides.inputs import open_slide, read_outline
from ecorad_node.slides.summaries import read_summaries, write_summaries
from nomogram import Record
from pathology import Detector, PixelFrame, SlideError, Stain, geojson
from tests.support.dicom import altered, instances, numbers, validate
from tests.support.slides import graph_tile, marker_summary
from tests.support.tools import ecorad, run, tool

BOX_PX = np.array([[0, 0], [1024, 0], [1024, 512], [0, 512.0]])
SQUARE = {"type": "Polygon", "coordinates": [[*BOX_PX.tolist(), [0, 0]]]}


def invoke(command, *arguments):
    """In this process, which saves loading the libraries again."""
    app = typer.Typer()
    app.command()(command)
    done = CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def measured(*arguments):
    return json.loads(invoke(slide_command, *arguments, "--json"))


@pytest.fixture(scope="module")
def exported(data, tmp_path_factory):
    """The public H&E slide with every export: its folder, its JSON and its cells."""
    out = tmp_path_factory.mktemp("exports")
    names = ("cells", "geojson", "dicom", "overview", "phenotype-map", "summary")
    options = [part for name in names for part in (f"--{name}", out / name)]
    found = json.loads(ecorad("slide", data / "slides/colon-he", *options, "--json").stdout)
    with (out / "cells").open() as file:
        return out, found, list(csv.DictReader(file))


def test_the_command_the_node_and_the_report_give_the_same_features(
    exported, run_case, data, tmp_path
):
    _, found, _ = exported
    path = data / "slides/colon-he"
    outcome = run_case(path, accession="S97-0001")
    (finding,) = outcome.result.slides
    assert {"morisita": finding.morisita.value} | finding.features == found["features"]
    assert sum(name.startswith("diversity_") for name in finding.features) == 455
    assert sum(x for k, x in finding.features.items() if "phenotype_" in k) == pytest.approx(1)
    assert set(found["missing"]) == {k for k, x in finding.features.items() if x is None}
    assert len(found["missing"]) < 70
    (tmp_path / "sr").write_bytes(next_report(outcome, instances(path), None, Settings()).content)
    validate(tmp_path / "sr")
    reported = numbers(dcmread(tmp_path / "sr"))
    for meaning, name in {
        "Immune density in the tumour's centre": "tissue_he_density_centre",
        "Stroma-tumour ratio, muscle included": "tissue_stroma_tumour_ratio",
        "Stroma-tumour ratio in the tumour bed": "tissue_bed_stroma_tumour_ratio",
    }.items():
        assert reported[meaning] == pytest.approx(finding.features[name], rel=1e-3)


def test_the_geojson_holds_valid_shapes_around_the_cells(exported):
    out, found, cells = exported
    bed, *others = json.loads((out / "geojson").read_text())["features"]
    assert all(shape(each["geometry"]).is_valid for each in (bed, *others))
    assert shape(bed["geometry"]).area / 16e6 == pytest.approx(found["areas_mm2"]["bed"], rel=0.1)
    nuclei = [each for each in others if each["properties"]["objectType"] == "detection"]
    kinds = [each["properties"]["classification"]["name"] for each in nuclei]
    assert kinds == [cell["kind"] for cell in cells]
    x, y = (np.array([4 * float(cell[axis]) for cell in cells]) for axis in ("x_um", "y_um"))
    assert contains_xy([shape(each["geometry"]) for each in nuclei], x, y).mean() > 0.97


def test_the_dicom_exports_are_valid_and_lie_on_the_slide(exported, data):
    out, found, cells = exported
    source = dcmread(data / "slides/colon-he/level-0.dcm", stop_before_pixels=True)
    for path in (out / "dicom").iterdir():
        # dciodvfy complains of this attribute in any 2D annotation, although it is absent.
        lines = run(tool("dciodvfy"), path, check=False).stderr.splitlines()
        assert [x for x in lines if "Error" in x and "CommonZCoordinateValue" not in x] == []
        assert "CommonZ" not in run(tool("dcmdump"), path).stdout
        instance = read_instance(path)
        assert instance.role is Role.OTHER  # so that the node ignores it, if it is routed back
        assert instance.patient == read_instance(data / "slides/colon-he/level-0.dcm").patient
    annotations = ann.annread(out / "dicom/nuclei.dcm")
    assert annotations.ReferencedImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
    (group,) = annotations.get_annotation_groups(label="immune nuclei")
    centres_um = np.array([each.mean(axis=0) / 4 for each in group.get_graphic_data("2D")])
    immune = [(float(x["x_um"]), float(x["y_um"])) for x in cells if x["kind"] == "immune"]
    assert np.median(np.abs(centres_um - immune)) < 0.7

    segmentation = highdicom.seg.segread(out / "dicom/bed.dcm")
    bed = segmentation.get_total_pixel_matrix(segment_numbers=[1])[..., 0]
    assert bed.sum() * 0.016**2 == pytest.approx(found["areas_mm2"]["bed"])
    assert bed[:32, :64].sum() == bed.sum()
    source.FrameOfReferenceUID = segmentation.FrameOfReferenceUID
    to_mm = highdicom.spatial.ImageToReferenceTransformer.for_image
    ours, theirs = (to_mm(each, for_total_pixel_matrix=True) for each in (segmentation, source))
    corner = np.array([[64.0, 32]])
    assert ours(corner) == pytest.approx(theirs(64 * corner), abs=1e-5)


def test_the_pictures_show_the_cells_and_the_phenotypes(exported):
    out, _, _ = exported
    overview = np.asarray(Image.open(out / "overview"))
    assert (overview == pathology.palette.BLUE).all(axis=2).sum() > 3000  # the immune nuclei
    tinted = np.asarray(Image.open(out / "phenotype-map"))[60:500, 20:700].astype(int)
    assert np.ptp(tinted, axis=2).mean() > 30


def test_an_outline_replaces_the_bed(slide, tmp_path):
    (tmp_path / "bed.geojson").write_text(json.dumps(SQUARE))
    found = measured(slide, "--outline", tmp_path / "bed.geojson", "--tessellation", "voronoi")
    assert [(x["column"], x["row"]) for x in found["squares"]] == [(0, 0), (1, 0)]
    assert found["areas_mm2"]["bed"] == pytest.approx(0.512 * 0.256)
    assert "needs 5 squares" in found["missing"]["morisita"]


def test_the_text_gives_the_index_and_says_that_the_header_was_overruled(slide):
    said = invoke(slide_command, slide, "--stain", "cd8")
    index = re.match(r"Morisita-Horn index on CD8: (.*) \(95% CI (.*) to (.*)\)", said)
    value, low, high = map(float, index.groups())
    assert 0 < low < value < high < 1
    assert "The header names CD3, and the slide was read as CD8." in said
    assert re.search(r"tissue_cd8_density_centre +\d+\.\d{3}\n", said)


def test_the_text_for_glass_has_no_feature(slide, tmp_path):
    Image.new("RGB", (300, 200), "white").save(glass := tmp_path / "glass.png")
    said = invoke(slide_command, glass, "--mpp", 0.5)
    assert said.startswith("Morisita-Horn index on H&E: undefined")
    assert "tissue_" not in said
    with pytest.raises(NodeError, match="needs the DICOM slide that it was drawn on"):
        invoke(slide_command, glass, "--mpp", 0.5, "--outline", slide)


def feature(geometry=SQUARE, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@pytest.mark.parametrize(
    "content",
    [
        feature(),
        [feature(classification={"name": "Tumor", "colorRGB": -3670016}), feature(name="fat")],
        {"type": "FeatureCollection", "features": [feature(), feature(objectType="detection")]},
        feature({"type": "MultiPolygon", "coordinates": [SQUARE["coordinates"]]}, name="Tumour"),
        [feature(classification={"names": ["Tumor", "G2"]}), feature(None)],
    ],
)
def test_qupaths_forms_of_geojson_are_read(tmp_path, content):
    (tmp_path / "bed.json").write_text(json.dumps(content), "utf-8-sig")
    (polygon,) = geojson.read_outline(tmp_path / "bed.json", PixelFrame((0.25, 0.5), (8, 4)))
    assert polygon.rings_um[0][2].tolist() == [258, 258]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "7",
        "[" * 9999,
        '{"type": "Point", "coordinates": [1, 2]}',
        '{"type": "Polygon", "coordinates": [[[0, 0], [1, NaN], [2, 2]]]}',
        '{"type": "Polygon", "coordinates": [[1, 2, 3]]}',
    ],
    ids=range(7),
)
def test_what_is_no_outline_is_refused_by_name(tmp_path, text):
    (tmp_path / "bed.json").write_text(text)
    with pytest.raises(SlideError, match=r"bed\.json: it"):
        geojson.read_outline(tmp_path / "bed.json", PixelFrame((1, 1)))


def annotation(source, path, form, by="MANUAL"):
    """`BOX_PX` as highdicom writes it."""
    to_mm = highdicom.spatial.ImageToReferenceTransformer.for_image(source, None, True)
    series = {"series_instance_uid": uid.generate_uid(), "series_number": 2, "instance_number": 1}
    series |= {"sop_instance_uid": uid.generate_uid(), "manufacturer": "A viewer"}
    if form == "SR":
        ring = to_mm(np.vstack([BOX_PX, BOX_PX[:1]]))
        group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(identifier="ROI 1"),
            sr.ImageRegion3D("POLYGON", ring, source.FrameOfReferenceUID),
            finding_type=codes.SCT.Neoplasm,
        )
        report = sr.MeasurementReport(sr.ObservationContext(), codes.SCT.Microscopy, [group])
        dataset = sr.Comprehensive3DSR([source], report, **series)
    else:
        points = BOX_PX if form == "2D" else to_mm(BOX_PX)
        program = highdicom.AlgorithmIdentificationSequence("x", codes.DCM.ManualProcessing, "1")
        groups = [
            ann.AnnotationGroup(
                number,
                uid.generate_uid(),
                "ROI",
                codes.SCT.Tissue,
                kind,
                "POLYGON",
                [points] * 2,
                by,
                program,
            )
            for number, kind in enumerate((codes.SCT.Tissue, codes.SCT.Neoplasm), 1)
        ]
        device = {"manufacturer_model_name": "x", "software_versions": "1"}
        dataset = ann.MicroscopyBulkSimpleAnnotations(
            [source], form, groups, device_serial_number="1", **device, **series
        )
    dataset.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["2D", "3D", "SR"])
def test_a_dicom_annotation_is_placed_on_its_own_slide_and_no_other(slide, tmp_path, form):
    source = dcmread(slide)
    with open_slide(slide) as opened:
        polygons = read_outline(annotation(source, tmp_path / "a.dcm", form), opened)
        assert len(polygons) == (1 if form == "SR" else 2)
        assert polygons[-1].rings_um[0][:4] == pytest.approx(BOX_PX / 2, abs=0.01)
        if form != "SR":
            with pytest.raises(SlideError, match="that a person drew"):
                read_outline(annotation(source, tmp_path / "m.dcm", form, "AUTOMATIC"), opened)
        source.SOPInstanceUID = source.FrameOfReferenceUID = "1.2.3"
        with pytest.raises(DicomError, match=r"b\.dcm: .*slide"):
            read_outline(annotation(source, tmp_path / "b.dcm", form), opened)


@pytest.mark.filterwarnings("ignore")
def test_an_ellipse_is_traced_and_what_is_no_area_on_the_slide_is_refused(slide, tmp_path):
    drawn = annotation(dcmread(slide), tmp_path / "a.dcm", "2D")

    def outline(points, shape="ELLIPSE", **attributes):
        def redraw(dataset):
            group = dataset.AnnotationGroupSequence[1]
            del group.DoublePointCoordinatesData
            group.GraphicType, group.PointCoordinatesData = shape, np.float32(points).tobytes()

        with open_slide(slide) as opened:
            return read_outline(altered(drawn, tmp_path / "b.dcm", redraw, **attributes), opened)

    axes_px = [[0, 200], [800, 200], [400, 0], [400, 400]]
    (ellipse,) = outline(axes_px)
    assert Polygon(ellipse.rings_um[0]).area == pytest.approx(np.pi * 200 * 100, rel=0.002)
    with pytest.raises(DicomError, match="not three or more points"):
        outline(axes_px[:2], "RECTANGLE")
    with pytest.raises(DicomError, match="within a tile"):
        outline(axes_px, PixelOriginInterpretation="FRAME")
    with open_slide(slide) as opened, pytest.raises(DicomError, match="neither an annotation"):
        read_outline(slide, opened)


def test_a_sites_reference_gives_phenotypes_and_the_immune_score(exported, slide, tmp_path):
    (he,) = read_summaries(exported[0] / "summary")
    for i in range(1, 21):
        tiles = (graph_tile(tt=5),) * i + (graph_tile(dd=5),)
        slides = [marker_summary(Stain.CD3, i, i), marker_summary(Stain.CD8, i, i)]
        write_summaries(
            tmp_path / f"{i}.json", [*slides, replace(he, tiles=tiles)], Detector.NETWORK
        )
    said = invoke(slide_reference, *tmp_path.glob("*.json"), "--out", tmp_path / "site")
    assert "phenotypes debris, tumour." in said

    cd8 = altered(
        slide,
        tmp_path / "cd8.dcm",
        SOPInstanceUID="1.2.3",
        SeriesInstanceUID="1.2.4",
        SpecimenDescriptionSequence=None,
        SeriesDescription="CD8",
    )
    left = {"type": "Polygon", "coordinates": [[[0, 0], [640, 0], [640, 1536], [0, 1536]]]}
    (tmp_path / "bed").write_text(json.dumps(left))
    found = measured(
        cd8, slide, "--reference", tmp_path / "site", *["--outline", tmp_path / "bed"] * 2
    )
    assert found["stain"] == "cd3"
    assert found["features"]["tissue_cd8_density_margin"] > 20
    assert "CD3 density in the centre" in found["missing"]["tissue_immune_score"]

    site, remarks = pathology.load_reference(tmp_path / "site"), Remarks()
    chosen = choose_slides(instances(slide), Record("", accession="SYN20260317"), remarks)
    (finding,) = measure_slides(chosen, None, remarks, pathology.reference.current_method(site))
    assert finding.definitions == found["definitions"] != pathology.feature_definitions()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("SLIDE", "given twice"),
        ("other.png --cells c.csv", "one slide at a time"),
        ("--stain cd3 --stain cd8", "--stain is given 2 times"),
        ("--overview absent/o.png", "no file can be written"),
        ("--outline bed.json --geojson bed.json", "would destroy"),
        ("--phenotype-map p.png", "defined on H&E"),
        ("--dicom out --mpp 0.4", "spacing of its own"),
        ("--outline absent.json", "no such file"),
        ("--dicom absent/out", "no folder can be made"),
        (".", "holds 0 DICOM slides"),
    ],
)
def test_what_cannot_be_done_is_refused_before_the_wait(
    slide, tmp_path, monkeypatch, options, cause
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(pathology, "analyse")
    with pytest.raises(NodeError, match=cause):
        invoke(slide_command, slide, *options.replace("SLIDE", str(slide)).split())


def test_slides_of_two_patients_are_not_pooled(slide, tmp_path):
    other = altered(slide, tmp_path / "other.dcm", SeriesInstanceUID="1.2.3", PatientID="7")
    with pytest.raises(NodeError, match=r"other\.dcm: it is another patient's"):
        invoke(slide_command, slide, other)


def test_exports_keep_a_name_in_any_character_set_and_hold_the_margin(slide, tmp_path):
    name = {"SpecificCharacterSet": "ISO_IR 144", "PatientName": "Тест"}
    (tmp_path / "bed").write_text(json.dumps(SQUARE))
    options = "--outline", tmp_path / "bed", "--dicom", tmp_path / "out"
    found = measured(altered(slide, tmp_path / "s.dcm", **name), *options)
    assert [dcmread(path).PatientName for path in (tmp_path / "out").iterdir()] == ["Тест"] * 2
    masks = highdicom.seg.segread(tmp_path / "out/bed.dcm").get_total_pixel_matrix()
    assert masks[..., 1].sum() * 0.016**2 == pytest.approx(found["areas_mm2"]["margin"])
    assert masks[:16, :32, 0].all()


def test_a_summary_of_another_detector_or_no_summary_is_refused(tmp_path):
    write_summaries(tmp_path / "classical", [], Detector.CLASSICAL)
    (tmp_path / "other").write_text("{}")
    for name in ("classical", "other", "absent"):
        with pytest.raises(NodeError, match=f"{name}: it"):
            read_summaries(tmp_path / name)
