"""The right slides."""

import pytest
from highdicom import SpecimenCollection, SpecimenPreparationStep
from pydicom.sr.codedict import codes
from pydicom.valuerep import DT

from tests.support.dicom import altered, code, new_uids


def collected(procedure, when):
    def change(dataset):
        step = SpecimenPreparationStep(
            "A", SpecimenCollection(procedure), processing_datetime=DT(when)
        )
        dataset.SpecimenDescriptionSequence[0].SpecimenPreparationSequence.insert(0, step)

    return change


def from_the_liver(dataset):
    specimen = dataset.SpecimenDescriptionSequence[0]
    specimen.PrimaryAnatomicStructureSequence = code("10200004", "Liver")


def unstained(dataset):
    dataset.SpecimenDescriptionSequence[0].SpecimenPreparationSequence = []


@pytest.mark.parametrize(
    ("change", "attributes", "record", "reason"),
    [
        (None, {"StudyDate": "20260315"}, {}, "before the surgery"),
        (None, {"StudyDate": "20260516"}, {}, "61 days after"),
        (None, {"StudyDate": ""}, {}, "no date"),
        (None, {}, {"accession": "OTHER"}, "accession"),
        (None, {"StudyDescription": "Colon biopsies"}, {"accession": "SYN20260317"}, "biopsy"),
        (None, {"BodyPartExamined": "BREAST"}, {}, "another organ"),
        (collected(codes.SCT.Biopsy, "20260316"), {}, {}, "biopsy"),
        (collected(codes.SCT.Excision, "20260201"), {}, {}, "before the surgery"),
        (from_the_liver, {}, {}, "another organ"),
        (unstained, {}, {}, "stain"),
    ],
)
def test_a_slide_is_not_used(
    run_case, ct, outline, slide, tmp_path, change, attributes, record, reason
):
    result = run_case(
        ct, outline, altered(slide, tmp_path / "s.dcm", change, **attributes), **record
    ).result
    assert result.slides == ()
    assert result.prediction.exploratory is None
    assert reason in result.notes[0]


@pytest.mark.parametrize(
    ("change", "attributes", "record"),
    [
        (None, {"StudyDate": "20260515"}, {}),
        (None, {"StudyDate": "20300101"}, {"accession": "syn20260317"}),
        (None, {}, {"accession": "SYN20260317", "surgery_date": None}),
        (collected(codes.SCT.Excision, "20260316"), {"StudyDate": "20300101"}, {}),
        (unstained, {"SeriesDescription": "Right hemicolectomy with ileum, CD3"}, {}),
    ],
)
def test_a_slide_is_used(run_case, slide, tmp_path, change, attributes, record):
    result = run_case(altered(slide, tmp_path / "s.dcm", change, **attributes), **record).result
    assert result.prediction.submodel == "clinical"
    assert result.prediction.exploratory


@pytest.mark.parametrize("record", [{"clinical": False}, {"surgery_date": None}])
def test_a_slide_waits_until_it_is_known_to_be_the_resections(run_case, slide, record):
    outcome = run_case(slide, **record)
    assert outcome.result is None
    assert "surgery_date or accession" in " ".join(outcome.detail)


def test_slides_of_one_stain_are_pooled_but_a_second_scan_is_not(run_case, slide, tmp_path):
    (one,) = run_case(slide).result.slides
    other = altered(slide, tmp_path / "a.dcm", ContainerIdentifier="A2", **new_uids())
    (pooled,) = run_case(slide, other).result.slides
    assert (pooled.slides, pooled.morisita.squares) == (2, 2 * one.morisita.squares)
    (rescanned,) = run_case(slide, altered(slide, tmp_path / "b.dcm", **new_uids())).result.slides
    assert rescanned.morisita == one.morisita


def test_only_cd3_enters_the_exploratory_estimate(run_case, slide, tmp_path):
    result = run_case(altered(slide, tmp_path / "s.dcm", unstained, SeriesDescription="CD8")).result
    assert result.slides[0].morisita.value is not None
    assert result.prediction.exploratory is None


def test_a_broken_slide_does_not_keep_the_ct_from_its_report(
    run_case, ct, outline, slide, tmp_path
):
    broken = altered(slide, tmp_path / "bare.dcm", SharedFunctionalGroupsSequence=None)
    outcome = run_case(ct, outline, broken)
    assert outcome.result == run_case(ct, outline).result
    assert "bare.dcm: it records no pixel spacing" in outcome.detail[0]
