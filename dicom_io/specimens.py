"""What a slide's header says about the tissue on it."""

from dataclasses import dataclass
from datetime import date

from pydicom import Dataset

from dicom_io.attributes import first_date, items, meanings, text

# Each concept by its SNOMED CT or DICOM code, and by the retired one that older scanners write.
USING_SUBSTANCE = ("424361007", "G-C350")
SPECIMEN_COLLECTION = ("17636008", "P3-02000")
PROCESSING_TYPE = ("111701",)
PROCESSING_TIME = ("111702",)


@dataclass(frozen=True)
class Specimen:
    """Texts are left as they were written. `stains` has the surest source first."""

    container: str
    accession: str
    collected: date | None
    stains: tuple[str, ...]
    anatomy: tuple[str, ...]
    descriptions: tuple[str, ...]


def read_specimen(dataset: Dataset) -> Specimen:
    specimens = items(dataset, "SpecimenDescriptionSequence")
    steps = [
        items(step, "SpecimenPreparationStepContentItemSequence")
        for specimen in specimens
        for step in items(specimen, "SpecimenPreparationSequence")
    ]
    collections = [step for step in steps if _is_collection(step)]
    own_words = [
        *(text(each, "SpecimenShortDescription") for each in specimens),
        *(text(each, "SpecimenDetailedDescription") for each in specimens),
        text(dataset, "ContainerDescription"),
        text(dataset, "SeriesDescription"),
    ]
    substances = [value for step in steps for value in _values(step, USING_SUBSTANCE)]
    return Specimen(
        container=text(dataset, "ContainerIdentifier"),
        accession=text(dataset, "AccessionNumber"),
        collected=first_date(
            *(value for step in collections for value in _values(step, PROCESSING_TIME)),
            text(dataset, "StudyDate"),
        ),
        stains=(", ".join(substances), *own_words),
        anatomy=(
            *meanings(dataset, "SpecimenDescriptionSequence", "PrimaryAnatomicStructureSequence"),
            *meanings(dataset, "AnatomicRegionSequence"),
            text(dataset, "BodyPartExamined"),
        ),
        descriptions=(
            *(value for step in steps for value in _values(step, SPECIMEN_COLLECTION)),
            *meanings(dataset, "SpecimenDescriptionSequence", "SpecimenTypeCodeSequence"),
            *meanings(dataset, "ProcedureCodeSequence"),
            *own_words,
            text(dataset, "StudyDescription"),
        ),
    )


def _codes(item: Dataset, sequence: str) -> set[str]:
    return {text(code, "CodeValue") for code in items(item, sequence)}


def _values(step: list[Dataset], concept: tuple[str, ...]) -> list[str]:
    return [
        " ".join(meanings(item, "ConceptCodeSequence"))
        or text(item, "TextValue")
        or text(item, "DateTime")
        for item in step
        if _codes(item, "ConceptNameCodeSequence").intersection(concept)
    ]


def _is_collection(step: list[Dataset]) -> bool:
    return any(
        _codes(item, "ConceptNameCodeSequence").intersection(PROCESSING_TYPE)
        and _codes(item, "ConceptCodeSequence").intersection(SPECIMEN_COLLECTION)
        for item in step
    )
