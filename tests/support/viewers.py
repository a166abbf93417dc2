"""Measurements in the forms that viewers save them in."""

import highdicom as hd
import numpy as np
from pydicom import dcmread
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from dicom_io.attributes import dataset_of

# Across the synthetic patient's tumour, in pixels from the corner of slice number 8.
DIAMETER = [(94.0, 80.0), (150.0, 86.0)]


def slice_of(ct_folder, index=8):
    images = map(dcmread, ct_folder.glob("*.dcm"))
    return sorted(images, key=lambda each: each.ImagePositionPatient[2])[index]


def in_mm(image, ends):
    return hd.spatial.ImageToReferenceTransformer.for_image(image)(np.array(ends))


def _new():
    uids = {"series_instance_uid": hd.UID(), "sop_instance_uid": hd.UID()}
    return uids | {"series_number": 7, "instance_number": 1, "manufacturer": "A viewer"}


def _group(form, image, label, ends, site):
    source = hd.sr.SourceImageForRegion.from_source_image(image)
    common = {"finding_sites": [hd.sr.FindingSite(site)] if site else None}
    if form == "dwv":
        return hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(hd.UID(), label or "a1b2"),
            referenced_region=hd.sr.ImageRegion("POLYLINE", np.array(ends), source),
            **common,
        )
    if form == "ohif":
        line = hd.sr.CoordinatesForMeasurement("POLYLINE", np.array(ends), source)
    else:
        space = image.FrameOfReferenceUID
        line = hd.sr.CoordinatesForMeasurement3D("POLYLINE", in_mm(image, ends), space)
    length = hd.sr.Measurement(
        codes.SCT.Length, 1, codes.UCUM.Millimeter, referenced_coordinates=[line]
    )
    return hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(hd.UID(), "Cornerstone3DTools@^0.1.0:Length"),
        finding_type=Code("CORNERSTONEFREETEXT", "CST4", label) if label else None,
        measurements=[length],
        **common,
    )


def _report(form, image, lines, site):
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(),
        codes.LN.CTUnspecifiedBodyRegion,
        [_group(form, image, label, ends, site) for label, ends in lines],
    )
    return hd.sr.Comprehensive3DSR(evidence=[image], content=content, **_new())


def _state(image, lines):
    """All shapes and texts are in one item, and each text stands beside its line's end."""
    layer = hd.pr.GraphicLayer("LAYER", 1)
    shapes = [hd.pr.GraphicObject("POLYLINE", np.array(ends), "PIXEL") for _, ends in lines]
    texts = [
        hd.pr.TextObject(f"{label} 39.4 mm", "PIXEL", anchor_point=tuple(np.add(ends[1], 2)))
        for label, ends in lines
    ]
    return hd.pr.GrayscaleSoftcopyPresentationState(
        referenced_images=[image],
        manufacturer_model_name="A viewer",
        software_versions="1",
        device_serial_number="1",
        content_label="ANNOTATIONS",
        graphic_layers=[layer],
        graphic_annotations=[hd.pr.GraphicAnnotation([image], layer, None, None, shapes, texts)],
        **_new(),
    )


def measurement(path, image, *lines, form="ohif", site=None, **attributes):
    """Each line is a label and two ends. The forms are ohif, ohif-3d, dwv and state."""
    lines = lines or [("Tumour", DIAMETER)]
    dataset = _state(image, lines) if form == "state" else _report(form, image, lines, site)
    dataset.update(dataset_of(**attributes))
    dataset.save_as(path)
    return path
