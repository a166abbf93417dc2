"""Receiving from other nodes, and storing to, querying and retrieving from archives."""

import logging
import warnings

import pydicom  # noqa: F401 (it sets its own level when it is first imported)

# These libraries quote what peers send, and the URLs of queries, where a patient may be named.
for _library in ("httpcore", "httpx", "pydicom", "pynetdicom", "python_multipart"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", category=UserWarning, module="pydicom")
