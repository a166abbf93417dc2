"""The node's log, which holds case numbers and UIDs, and never a name or a patient id."""

import json
import logging
import sys
import warnings
from datetime import UTC, datetime

from dicom_io.errors import describe

FIELDS = ("case", "lane", "peer")


class _Formatter(logging.Formatter):
    """An exception's message can quote anything, so only its type and place are written."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname, "message": record.getMessage()}
        if record.exc_info and (error := record.exc_info[1]):
            line["error"] = describe(error, 4)
        if not self.as_json:
            return " ".join(line.values())
        return json.dumps(line | {x: getattr(record, x) for x in FIELDS if hasattr(record, x)})


def configure_logging(log_format: str | None = None) -> None:
    """Without a format, a terminal gets text and anything else gets JSON."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        _Formatter(log_format == "json" if log_format else not sys.stderr.isatty())
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.raiseExceptions = False  # the log's own disk may be full
    logging.getLogger("ecorad_node").setLevel(logging.INFO)
    # These quote the values that they dislike, and a value can be a name.
    for library in ("highdicom", "pydicom", "pynetdicom", "wsidicom"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    warnings.simplefilter("ignore")
