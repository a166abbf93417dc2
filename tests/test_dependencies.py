"""What an install brings with it."""

import ast
import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ecorad_node.cohort.runners import run_on_cluster
from ecorad_node.errors import NodeError
from ecorad_node.printout.fonts import FAMILIES
from tests.support.tools import run

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = SETTINGS["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
DECLARED = list(map(Requirement, SETTINGS["project"]["dependencies"]))
EXTRAS = SETTINGS["project"]["optional-dependencies"]
# Other libraries load these for us.
PLUGINS = {"defusedxml", "openslide-bin", "psycopg", "pyjpegls", "pylibjpeg"}


def licences():
    """By name, the stated licence of each package that is needed, directly or not."""
    found, seen, waiting = {}, set(), list(DECLARED)
    while waiting:
        if (needed := waiting.pop()) not in seen:
            seen.add(needed)
            facts = metadata.metadata(needed.name)
            classifiers = [x for x in facts.get_all("Classifier", ()) if x.startswith("License")]
            found[canonicalize_name(needed.name)] = facts.get("License-Expression") or " ".join(
                [*classifiers, facts.get("License", "")[:100]]
            )
            for each in map(Requirement, facts.get_all("Requires-Dist", ())):
                extras = ("", *needed.extras)
                if not each.marker or any(each.marker.evaluate({"extra": x}) for x in extras):
                    waiting.append(each)
    return found


def is_gpl(licence):
    """A choice between GPL and another licence is not."""
    text = re.sub(r"[\w.-]*(?<!GPL)(?<!only)(?<!later) OR A?GPL[\w.-]*", "", licence)
    return bool(re.search(r"\bA?GPL|GNU (Affero )?General Public", text))


@pytest.mark.parametrize(
    ("licence", "expected"),
    [
        ("MIT AND GPL-3.0-or-later", True),
        ("GPL-2.0-only OR GPL-3.0-only", True),
        ("License :: OSI Approved :: GNU Affero General Public License v3", True),
        ("LGPL-2.1-only AND (BSD-3-Clause OR GPL-2.0-only)", False),
    ],
)
def test_gpl_is_told_from_its_relatives(licence, expected):
    assert is_gpl(licence) is expected


def test_nothing_at_run_time_is_gpl_and_the_notice_names_what_is_lgpl():
    found, notice = licences(), (ROOT / "NOTICE").read_text()
    assert "certifi" in found  # only httpx and requests ask for it
    assert [name for name, licence in found.items() if is_gpl(licence) or not licence.strip()] == []
    assert [x for x, licence in found.items() if "LGPL" in licence and x not in notice] == []


def test_each_dependency_is_used_and_each_import_is_declared():
    modules = {package for package, _ in FAMILIES.values()}
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {each.name.partition(".")[0] for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.partition(".")[0])
    modules -= {*sys.stdlib_module_names, *PACKAGES, "distributed", "radiomics"}
    owners = metadata.packages_distributions()
    used = {canonicalize_name(owners.get(each, [each])[0]) for each in modules}
    assert used | PLUGINS == {canonicalize_name(each.name) for each in DECLARED}


def test_a_missing_dask_is_named_with_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(NodeError, match=f"Dask.* -m pip install '{EXTRAS['cluster'][0]}'"):
        next(run_on_cluster({}, ""))


def test_a_missing_pytorch_is_named_with_its_command():
    program = "import sys; sys.modules['torch'] = None; import training.nuclei.loss"
    done = run(sys.executable, "-c", program, cwd=ROOT, check=False)
    assert done.returncode == 1
    assert re.fullmatch(r"Training needs torch\..* -m pip install '\.\[training]'\n", done.stderr)
