"""What the review page needs of a case's files. All of it runs in a child process."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np

from dicom_io.attributes import text
from dicom_io.ct import Slice, Volume
from dicom_io.errors import DicomError
from ecorad import FeatureError
from ecorad_node.case import Case
from ecorad_node.console import wording
from ecorad_node.console.heading import AsSeen
from ecorad_node.errors import NodeError
from ecorad_node.outlining import approval, editing, looking
from ecorad_node.outlining.looking import Laid, Series
from ecorad_node.remarks import Need, Remarks
from ecorad_node.rules.protocol import scan_date
from ecorad_node.store import site
from ecorad_node.store.folder import open_folder
from ecorad_node.work.snapshot import Snapshot

REFUSALS = (NodeError, DicomError, FeatureError)
NO_CT = "The case has no CT in use. Send one, or put back one that is set aside."
NO_SERIES = "The case no longer has that series in use."
NO_OUTLINE = "The outline that was asked for has been replaced, or cannot be shown."


def _refusing(function: Callable[..., Any]) -> Callable[..., Any]:
    """A refusal is returned, since what a child raises reaches nobody but the log."""

    @wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except REFUSALS as error:
            kind = type(error) if isinstance(error, NodeError) else NodeError
            return kind(wording.plain(str(error)))

    return call


def _snapshot(data: Path, case_id: int) -> Snapshot:
    with open_folder(data) as folder:
        return Snapshot.of(folder, case_id, site.published(folder))


@_refusing
def opening(
    data: Path, case_id: int, series_uid: str, outline_uid: str
) -> tuple[dict[str, Any], Volume | None]:
    """All that the page shows but pixels. A series that is refused leaves the choice of another."""
    seen, remarks = _snapshot(data, case_id), Remarks()
    if not (choices := looking.ct_series(seen.case)):
        raise NodeError(NO_CT)
    laid = looking.outlines(seen.case, remarks, drafts_first=Need.REVIEW in seen.row.needs.split())
    asked = [each for each in laid if each.uid == outline_uid]
    series_uid = series_uid or [*(x.chosen.series_uid for x in asked or laid), choices[0].uid][0]
    if not (series := next((each for each in choices if each.uid == series_uid), None)):
        raise NodeError(NO_SERIES)
    on_it = [each for each in laid if each.chosen.series_uid == series_uid]
    outline = next((each for each in (*asked, *on_it) if each in on_it), None)

    left_out = outline.chosen.protocol.left_out if outline else series.left_out
    notes = [NO_OUTLINE] * bool(outline_uid and not asked) + remarks.refused + remarks.waiting
    notes += [f"The estimate will leave this CT out. {' '.join(left_out)}"] * bool(left_out)
    shown = {
        "series": series_uid,
        "allSeries": [(each.uid, _series_label(each, laid)) for each in choices],
        "outline": outline.uid if outline else "",
        "outlines": [(each.uid, _outline_label(each, seen.case)) for each in on_it],
        "reviewed": bool(outline and outline.reviewed),
        "notes": list(map(wording.plain, notes)),
    }
    try:
        volume = looking.volume_of(series, outline)
        tumour = outline.chosen.tumour if outline else None
        shown |= {"ct": _layout(volume), "planes": editing.as_planes(tumour) if tumour else {}}
    except REFUSALS as error:
        return shown | {"refusal": wording.plain(str(error))}, None
    return shown, looking.without_headers(volume)


def _series_label(series: Series, laid: Sequence[Laid]) -> str:
    parts = []
    with suppress(DicomError):
        header = series.images[0].header
        parts = [text(header, "SeriesDescription"), wording.day(scan_date(header))]
    parts += [
        wording.count(len(series.images), "file"),
        wording.short_uid(series.uid),
        "outlined" * any(each.chosen.series_uid == series.uid for each in laid),
        "not for the model" * bool(series.left_out),
    ]
    return " · ".join(filter(None, parts))


def _outline_label(outline: Laid, case: Case) -> str:
    if approved := case.own.get(outline.uid):
        kind = wording.approved(approved)
    elif outline.uid in case.own:
        kind = "EcoRad's draft"
    else:
        whose = "" if outline.reviewed else "A machine's "
        kind = f"{whose}“{outline.chosen.segment.label}” from {case.senders[outline.uid]}"
    return f"{kind} · {wording.short_uid(outline.uid)}"


def _layout(volume: Volume) -> dict[str, Any]:
    return {
        "fingerprint": looking.fingerprint(volume),
        "size": volume.grid.size,
        "spacing": volume.grid.spacing_mm.tolist(),
        "axes": volume.grid.axes.tolist(),
        "names": list(map(looking.name_of, volume.slices)),
        "heights": volume.heights_mm.tolist(),
        "images": [x.instance and text(x.instance.top, "InstanceNumber") for x in volume.slices],
    }


@_refusing
def seen_volume(data: Path, case_id: int, series_uid: str, fingerprint: str) -> Volume:
    case = _snapshot(data, case_id).case
    return looking.without_headers(looking.seen_volume(case, series_uid, fingerprint))


def pixels(slices: Sequence[Slice]) -> bytes:
    """A line of JSON with each slice's fault or null, then the sound ones as 16-bit HU."""
    faults: list[str | None] = []
    planes = []
    for each in slices:
        try:
            planes.append(looking.hounsfield(each).round().clip(-(2**15), 2**15 - 1).astype("<i2"))
            faults.append(None)
        except DicomError as error:
            faults.append(wording.plain(str(error)))
    return b"".join([json.dumps(faults).encode(), b"\n", *(each.tobytes() for each in planes)])


@_refusing
def draft(volume: Volume, index: int, ends: Sequence[float]) -> editing.Planes:
    return editing.as_planes(editing.from_line(volume, index, np.reshape(ends, (2, 2))))


@_refusing
def approve(data: Path, case_id: int, version: str, posted: Path, name: str, actor: str) -> str:
    edited = editing.read_edited(posted.read_bytes())
    with open_folder(data) as folder:
        settings = site.published(folder)
        seen = Snapshot.of(folder, case_id, settings)
        as_seen = AsSeen(folder.path, folder.engine, case_id, version)
        as_seen.check(seen.row)  # before any refusal that the change might explain
        tumour = editing.as_tumour(looking.seen_volume(seen.case, edited.series, edited.ct), edited)
        return approval.approve(as_seen, settings, seen, tumour, name, actor)
