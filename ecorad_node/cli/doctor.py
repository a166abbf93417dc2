"""The command that says what is wrong, and how to mend it."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from ecorad_node.cli.output import AsJson, print_json, say


def doctor(
    data: Annotated[Path | None, Option(help="A node's data folder.")] = None,
    config: Annotated[Path | None, Option(help="A TOML file of settings.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check the install, and with --data or --config also the settings, disk and peers."""
    from ecorad_node.doctor import examine
    from ecorad_node.doctor.findings import Verdict

    findings = []
    for each in examine(data, config):
        findings.append(each)
        if not as_json:
            say(f"{each.verdict:<8}{each.check}: {each.detail}")
            if each.fix:
                say(f"{'':<8}Fix: {each.fix}")
    problems = sum(each.verdict is Verdict.PROBLEM for each in findings)
    if as_json:
        print_json({"sound": not problems, "findings": list(map(asdict, findings))})
    else:
        say(f"{problems or 'No'} problem{'s' * (problems != 1)}.")
    raise Exit(1 if problems else 0)
