"""The manual's pages for the administrator, run as they are written."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from pydicom import dcmread

from ecorad_node.demo.run import free_port
from ecorad_node.settings import Settings, load_settings
from tests.support.dicom import numbers
from tests.support.tools import tool

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S
    )


def test_the_guide_leads_from_a_clone_to_a_routed_case(tmp_path):
    install, *rest = blocks("node.md", "sh")
    ports = {port: str(free_port()) for port in ("11112", "8112", "4242")}
    script = re.sub("|".join(ports), lambda port: ports[port[0]], "".join(rest))
    tool("curl")
    with (tmp_path / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", f'{install}cd "$1"\n{script}', "guide", tmp_path],
            cwd=ROOT,
            stdout=output,
            stderr=output,
            env=os.environ | {"no_proxy": "127.0.0.1"},
            process_group=0,
        )
    try:
        assert shell.wait(240) == 0, (tmp_path / "output").read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert "SYNTHETIC-001 (case 1): reported" in (tmp_path / "output").read_text()
    assert any("3-year survival" in numbers(dcmread(x)) for x in (tmp_path / "pacs").iterdir())
    assert (tmp_path / "backup/node.sqlite").exists()
    assert "Stopped" in (tmp_path / "node.log").read_text()
    own = [
        x for name in ("node", "backup") for x in (tmp_path / name, *(tmp_path / name).rglob("*"))
    ]
    assert [path for path in own if path.stat().st_mode & 0o077] == []


def test_the_examples_of_settings_are_valid_and_the_reference_is_whole(tmp_path):
    examples = [*blocks("operations.md", "toml"), "".join(blocks("routing.md", "toml"))]
    for example in examples:
        (tmp_path / "node.toml").write_text(example)
        assert load_settings(tmp_path / "node.toml") != Settings()
    table = (ROOT / "docs/settings.md").read_text().partition("## Limits")[0]
    names = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*?\|", table, re.M)))
    assert sorted(names) == sorted(Settings.model_fields)
