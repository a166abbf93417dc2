"""Reads a case's new slides, so that its next report finds them measured."""

from dicom_io.instances import Role
from ecorad_node.measure.slides import measure_slides
from ecorad_node.remarks import Remarks
from ecorad_node.rules.slides import choose_slides
from ecorad_node.settings import Settings
from ecorad_node.store import resent
from ecorad_node.store.folder import Folder
from ecorad_node.work.snapshot import Snapshot


def read_slides(folder: Folder, case_id: int, settings: Settings) -> str:
    resent.settle(folder, case_id, (Role.SLIDE,))
    measure(folder, Snapshot.of(folder, case_id, settings))
    return "its slides are measured"


def measure(folder: Folder, seen: Snapshot, *, presume: bool = False) -> None:
    slides = seen.case.having(Role.SLIDE)
    chosen = choose_slides(slides, seen.case.record, Remarks(), presume=presume)
    measure_slides(chosen, folder.features(seen.row.id), Remarks(), seen.scoring.method)
