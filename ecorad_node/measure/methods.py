"""Every way in which a node has measured slides. A closed case's cannot be measured in another."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from ecorad_node.files import write_durably
from pathology.reference import Method, parse_reference

FOLDER = "methods"
# That of releases 0.3 and 0.4 with their bundled reference. They kept no note of it.
UNRECORDED = Path(__file__).with_name("slides-2.json")
_METHOD = TypeAdapter(Method)


def keep_method(method: Method, models: Path) -> None:
    content = _METHOD.dump_json(method)
    path = models / FOLDER / f"{hashlib.sha256(content).hexdigest()}.json"
    if not path.exists():
        write_durably(path, content)


def kept_methods(models: Path) -> list[Method]:
    """`models` is the node's folder of models and references."""
    paths = [*sorted(models.glob(f"{FOLDER}/*.json")), UNRECORDED]
    found = [_METHOD.validate_json(path.read_bytes()) for path in paths]
    files = (json.loads(path.read_bytes()) for path in sorted(models.glob("*.json")))
    references = (parse_reference(each) for each in files if "phenotypes" in each)
    return found + [replace(found[-1], reference=each) for each in references]
