"""The README and the administrator's guide, run as they are written, and the manual's examples."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import typer
from pydicom import dcmread

from docs import reference
from ecorad_node.cli import app
from ecorad_node.demo.run import free_port
from ecorad_node.settings import Settings, load_settings
from tests.support.console import Person, words
from tests.support.dicom import numbers, report_files
from tests.support.tools import tool, wait_for

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@contextmanager
def following(page, folder, **environment):
    """Run a page's commands in a folder that stands for the clone, on ports that are free."""
    for name in (".venv", "docs", "Makefile", "mkdocs.yml", "pyproject.toml", "requirements.lock"):
        (folder / name).symlink_to(ROOT / name)
    ports = {port: str(free_port()) for port in ("11112", "8112", "4242")}
    script = re.sub("|".join(ports), lambda port: ports[port[0]], "".join(blocks(page, "sh")))
    # The environment that the tests run in must not be installed again under them.
    make = f'make() {{ {tool("make")} --old-file .venv/.installed "$@"; }}\n'
    environment |= {"ECORAD_PORT": ports["11112"], "ECORAD_CONSOLE_PORT": ports["8112"]}
    with (folder / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", make + script],
            cwd=folder,
            stdout=output,
            stderr=output,
            env=os.environ | environment | {"no_proxy": "127.0.0.1"},
            process_group=0,
        )
    try:
        yield shell
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


def test_the_readme_leads_from_a_clone_to_the_console(tmp_path):
    printed = (tmp_path / "output").read_text
    # `make test` starts pytest, which is to stop at once.
    with following("README.md", tmp_path, PYTEST_ADDOPTS="--help") as shell:
        wait_for(lambda: shell.poll() is not None or "The console is at" in printed(), 300)
        assert shell.poll() is None, printed()
        url = re.search(r"The console is at (http://[\d.:]+)", output := printed())[1]
        with Person(SimpleNamespace(url=url)) as admin:
            admin.log_in("admin", (tmp_path / "node/admin-password").read_text().strip())
            assert "SYNTHETIC-001" in words(admin.get("/records"))

    # On a busy machine, the demo's archive gets a report on the CT alone first.
    archived = report_files(tmp_path.glob("demo-output/*/archive/*.dcm"))
    (demo,) = (dcmread(x) for x in archived if x.name in output)
    (printout,) = tmp_path.glob("demo-output/*/printout.pdf")
    assert str(printout.relative_to(tmp_path)) in output
    assert "SYNTHETIC" in str(demo.PatientName)
    for name in ("EcoRad signature", "Morisita-Horn index", "3-year survival", "5-year survival"):
        assert f"{name}: {numbers(demo)[name]:g}" in output
    (analyzed,) = report_files(tmp_path.glob("results/*/*.dcm"))
    assert numbers(dcmread(analyzed)) == numbers(demo)
    assert "pytest [options]" in output
    assert (tmp_path / "build/manual/index.html").exists()


def test_the_guide_leads_from_a_clone_to_a_routed_case(tmp_path):
    tool("curl")
    with following("docs/administrator.md", tmp_path) as shell:
        assert shell.wait(240) == 0, (tmp_path / "output").read_text()
    assert "SYNTHETIC-001 (case 1): reported" in (tmp_path / "output").read_text()
    assert any("3-year survival" in numbers(dcmread(x)) for x in (tmp_path / "pacs").iterdir())
    assert (tmp_path / "backup/node.sqlite").exists()
    assert "Stopped" in (tmp_path / "node.log").read_text()
    own = [
        x for name in ("node", "backup") for x in (tmp_path / name, *(tmp_path / name).rglob("*"))
    ]
    assert [path for path in own if path.stat().st_mode & 0o077] == []


def test_the_examples_of_settings_are_valid(tmp_path):
    examples = list(filter(None, ("".join(blocks(page, "toml")) for page in PAGES)))
    assert examples
    for example in examples:
        (tmp_path / "node.toml").write_text(example)
        assert load_settings(tmp_path / "node.toml") != Settings()


def test_the_manual_lists_todays_settings():
    page = reference.SETTINGS_PAGE.read_text()
    assert page == reference.settings_page(), "run: python docs/reference.py"
    assert [x for x in Settings.model_fields if f"| `{x}` |" not in page] == []


def test_each_command_in_the_manual_exists_with_its_options():
    text = "".join(page.read_text() for page in PAGES).replace("\\\n", "")
    lines = re.findall(r"(?:^|`|\$\()ecorad (?!COMMAND)([^`#\n]+)", text, re.M)
    assert len(lines) > 40
    top = typer.main.get_command(app)
    for line in lines:
        command, rest = top, line.split()
        while hasattr(command, "commands") and rest and not rest[0].startswith("-"):
            command = command.commands[rest.pop(0)]
        known = {"--help", *(name for each in command.params for name in each.opts)}
        assert set(re.findall(r"--[a-z-]+", line)) <= known, line
