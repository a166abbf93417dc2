"""The node's log, which holds case numbers and UIDs, and never a name or a patient id."""

import logging
import warnings


def configure_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("ecorad_node").setLevel(logging.INFO)
    # These quote the values that they dislike, and a value can be a name.
    for library in ("highdicom", "pydicom", "pynetdicom", "wsidicom"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
