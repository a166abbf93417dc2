import json
import re
import shlex
from pathlib import Path

from nomogram import load_model
from tests.support.dicom import numbers, texts
from tests.support.servers import Archive, Node
from tests.support.tools import ecorad_here

PAGE = Path(__file__).parents[2] / "docs/researcher.md"


def test_the_tutorial_leads_from_folders_to_a_node_with_the_new_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    *commands, serve = map(shlex.split, re.findall(r"^ecorad (.+)$", PAGE.read_text(), re.M))
    output = "".join(ecorad_here(*each).stdout for each in commands)
    assert "Measured 80 of 80 patients" in output
    assert "Yes: imaging adds to stage" in output
    model = load_model(tmp_path / "site/model.json")
    assert model.parent.sha256 == load_model(tmp_path / "model/model.json").checksum

    assert serve[:3] == ["serve", "--data", "node"]
    patient = tmp_path / "study/images/SYNTHETIC-101"
    with Archive(tmp_path) as archive, Node(tmp_path, [archive.address], more=serve[3:]) as node:
        (tmp_path / "site/model.json").write_text("training over it must not reach a running node")
        node.send(patient / "ct", patient / "outline.dcm")
        node.settle()
    (report,) = archive.reports
    assert any(model.checksum in line for line in texts(report, "Provenance"))
    assert "Not calibrated" not in texts(report, "Conclusion")[0]
    result = json.loads((tmp_path / "results/SYNTHETIC-101/result.json").read_text())
    row = ecorad_here(
        "predict", "features.csv", "--model", node.data / f"models/{model.checksum}.json"
    )
    survival = result["prediction"]["estimate"]["survival_36"]["value"]
    assert row.stdout.splitlines()[1].split(",")[3] == f"{survival:.6f}"
    assert numbers(report)["3-year survival"] == round(100 * survival, 2)
