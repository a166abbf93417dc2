"""Opens the inputs of `ecorad ct` and `ecorad outline`, which take any tumour."""

from pathlib import Path

from dicom_io.ct import Volume, read_volume
from dicom_io.errors import DicomError
from dicom_io.geometry import Floats
from dicom_io.instances import Instance, Role, find_instances
from dicom_io.outlines import Segment, read_segments
from dicom_io.planes import is_localizer
from dicom_io.tumour import Tumour, place, place_segment
from dicom_io.versions import distinct
from dicom_io.volume_files import is_volume_file, read_mask_file, read_volume_file
from ecorad_node.errors import HoldError, NodeError
from ecorad_node.rules.segment import labels, pick_tumour


def open_tumour(image: Path, outline: Path, segment: str | None = None) -> Tumour:
    """`segment` is the number or name to take, where the outline leaves any doubt."""
    if is_volume_file(outline):
        if segment is not None and not segment.isdecimal():
            raise NodeError(f"{outline}: a mask's labels are numbers, not {segment!r}.")
        shape = read_mask_file(outline, None if segment is None else int(segment))
        return place(shape, str(outline), lone_volume(image, shape.points, "a mask"))
    chosen = _segment(outline, segment)
    if is_volume_file(image):
        return place(chosen.shape, str(outline), read_volume_file(image))
    return place_segment(chosen, ct_images(image))


def lone_volume(image: Path, points: Floats, what: str) -> Volume:
    """The CT around `points`, for something that cannot say which series it means."""
    if is_volume_file(image):
        return read_volume_file(image)
    series = ct_images(image)
    if (count := len({each.series_uid for each in series})) > 1:
        raise DicomError(f"{image}: it holds {count} CT series, and {what} names none.")
    return read_volume(str(image), series, points, ())


def ct_images(path: Path) -> list[Instance]:
    found = [each for each in find_instances([path]) if each.role is Role.CT]
    axial = [each for each in found if not is_localizer(each.placing)]
    if not axial:
        raise DicomError(f"{path}: there is no CT here.")
    return distinct(axial)


def _segment(path: Path, wanted: str | None) -> Segment:
    if path.is_dir():
        raise NodeError(f"{path}: an outline is one file, and this is a folder.")
    segments = read_segments(next(find_instances([path])))
    if not segments:
        raise DicomError(f"{path}: it holds no frame or contour.")
    if wanted is None:
        try:
            matching = list(filter(None, [pick_tumour(segments)]))
        except HoldError:
            matching = []
    else:
        matching = [s for s in segments if wanted.casefold() in (str(s.number), s.label.casefold())]
    if len(matching) != 1:
        raise NodeError(
            f"{path}: it is unclear which of {labels(segments)}, if any, is the tumour. "
            "Pick one by name or number with --segment."
        )
    return matching[0]
