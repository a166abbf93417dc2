"""What the console has the printout's code make. All of it runs in a child process."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from markupsafe import Markup

from ecorad_node.console.apart import Figures
from ecorad_node.errors import NodeError
from ecorad_node.printout import page, stored
from ecorad_node.printout.typeset import Graphic
from ecorad_node.result import Result
from ecorad_node.store import outbox
from ecorad_node.store.folder import open_folder
from nomogram import ModelError, load_model


def figures(data: Path, report_uid: str) -> Figures:
    with open_folder(data) as folder:
        with folder.reading() as db:
            result, model = Result.from_stored(outbox.by_uid(db, report_uid).result), None
        with suppress(ModelError):
            model = load_model(folder.models / f"{result.provenance.model_sha256}.json")
        sheet = page.result_page(result, model, None, page.Issue(report_uid, ""))
        pictures = stored.report_pictures(folder, report_uid)
    return Figures(
        _as_text(sheet | {"pictures": []}), {x.name: (x.caption, x.png) for x in pictures}
    )


def _as_text(value: Any) -> Any:
    """With each graphic as its SVG, since unpickling one would load the typesetter."""
    match value:
        case dict():
            return {key: _as_text(each) for key, each in value.items()}
        case list():
            return list(map(_as_text, value))
        case Graphic():
            return Markup(value.svg)  # it is built as XML, with all text escaped
    return value


def printout(data: Path, report_uid: str) -> bytes:
    with open_folder(data) as folder:
        return stored.report_pdf(folder, report_uid)


def board_pack(data: Path, case_ids: list[int]) -> bytes | NodeError:
    with open_folder(data) as folder:
        try:
            return stored.board_pack(folder, case_ids)
        except NodeError as error:
            return error
