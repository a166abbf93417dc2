"""Alters DICOM files, and reads reports."""

from pydicom import dcmread, uid

from dicom_io.attributes import dataset_of
from dicom_io.instances import find_instances, read_instance
from tests.support.tools import run, tool


def code(value, meaning, scheme="SCT"):
    return [dataset_of(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def altered(source, target, change=None, **attributes):
    """Copy a file or a folder with other attributes. None removes one."""
    if source.is_dir():
        for file in sorted(source.iterdir()):
            altered(file, target / file.name, change, **attributes)
        return target
    dataset = dcmread(source)
    for keyword, value in attributes.items():
        if value is None:
            dataset.pop(keyword, None)
        else:
            setattr(dataset, keyword, value)
    if change:
        change(dataset)
    target.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(target, enforce_file_format=True)
    return target


def new_uids():
    return {"SOPInstanceUID": uid.generate_uid(), "SeriesInstanceUID": uid.generate_uid()}


def instances(*paths):
    return list(find_instances(paths))


def structure_set(ct_folder, target, structures, **attributes):
    """Write an RTSTRUCT. `structures` maps (name, type) to polygons in patient millimetres."""
    image = dcmread(next(ct_folder.iterdir()))
    dataset = dataset_of(
        SOPClassUID=uid.RTStructureSetStorage,
        Modality="RTSTRUCT",
        StructureSetDate="20260303",
        StructureSetROISequence=[],
        ROIContourSequence=[],
        RTROIObservationsSequence=[],
        **{key: image[key].value for key in ("PatientID", "PatientName", "StudyInstanceUID")},
        **new_uids(),
    )
    for number, ((name, kind), polygons) in enumerate(structures.items(), 1):
        frame = image.FrameOfReferenceUID
        dataset.StructureSetROISequence.append(
            dataset_of(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
        )
        contours = [
            dataset_of(
                ContourGeometricType="CLOSED_PLANAR", ContourData=[x for p in each for x in p]
            )
            for each in polygons
        ]
        dataset.ROIContourSequence.append(
            dataset_of(ReferencedROINumber=number, ContourSequence=contours)
        )
        dataset.RTROIObservationsSequence.append(
            dataset_of(ReferencedROINumber=number, RTROIInterpretedType=kind)
        )
    dataset.update(attributes)
    dataset.save_as(target, implicit_vr=True, enforce_file_format=True)
    return read_instance(target)


def box(left, top, side, heights=(15.0, 17.5, 20.0)):
    corners = [(left, top), (left + side, top), (left + side, top + side), (left, top + side)]
    return [[(x, y, z) for x, y in corners] for z in heights]


def _walk(parent):
    for child in parent.get("ContentSequence", ()):
        yield child.ConceptNameCodeSequence[0].CodeMeaning, child
        yield from _walk(child)


def numbers(report):
    """Each NUM's first value, by its meaning."""
    found = {}
    for name, child in _walk(report):
        if child.ValueType == "NUM":
            found.setdefault(name, float(child.MeasuredValueSequence[0].NumericValue))
    return found


def texts(report, name):
    return [
        child.get("TextValue") or child.ConceptCodeSequence[0].CodeMeaning
        for found, child in _walk(report)
        if found == name
    ]


def report_files(paths):
    """The Structured Reports among them, without the PDFs and pictures that go with those."""
    return [x for x in paths if dcmread(x, specific_tags=["Modality"]).Modality == "SR"]


def replaced_uid(report):
    for study in report.get("PredecessorDocumentsSequence", ()):
        return study.ReferencedSeriesSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID
    return None


def chain(reports):
    """Order reports from first to current, insisting that each replaces the one before."""
    by_predecessor = {replaced_uid(report): report for report in reports}
    assert len(by_predecessor) == len(reports), "two reports replace the same one"
    ordered = []
    while report := by_predecessor.get(ordered[-1].SOPInstanceUID if ordered else None):
        ordered.append(report)
    assert len(ordered) == len(reports), "the chain is broken"
    return ordered


def conforms(path, kind):
    """Have dicom3tools check a file, which it must know as this kind of object."""
    verdict = run(tool("dciodvfy"), path, check=False)
    assert kind in verdict.stderr
    assert [line for line in verdict.stderr.splitlines() if "Error" in line] == []


def validate(path):
    """Have dicom3tools and DCMTK read a report."""
    conforms(path, "SR")
    dump = run(tool("dsrdump"), "+Pl", path)
    assert "Conclusion" in dump.stdout
    assert [line for line in dump.stderr.splitlines() if line.startswith(("E:", "F:"))] == []
