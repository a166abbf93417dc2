"""Remakes printout.png, the synthetic patient's page. It needs the `test` extra."""

import tempfile
from pathlib import Path

import pypdfium2

from ecorad_node.analyze import analyze
from ecorad_node.clinical import read_clinical
from ecorad_node.demo.run import write_patient
from ecorad_node.settings import Settings

with tempfile.TemporaryDirectory() as scratch:
    patient, out = Path(scratch, "patient"), Path(scratch, "out")
    write_patient(patient)
    records = read_clinical(patient / "clinical.csv")
    (done,) = analyze([patient], records, out, Settings(paper="Letter"))
    (pdf,) = done.folder.glob("*.pdf")
    picture = pypdfium2.PdfDocument(pdf.read_bytes())[0].render(scale=1.5).to_pil()
picture.convert("RGB").quantize(256, method=2).save(
    Path(__file__).with_suffix(".png"), optimize=True
)
