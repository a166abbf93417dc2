import random

import pytest

from dicom_io.errors import DicomError
from dicom_io.instances import read_instance
from ecorad_node.report.chain import next_report
from ecorad_node.settings import Settings
from tests.support.dicom import box, instances, structure_set

ROUNDS = 40


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["ct/08.dcm", "outline.dcm", "slide.dcm", "rt.dcm"])
def test_a_damaged_header_is_refused_or_assessed_and_never_a_crash(
    run_case, synthetic, tmp_path, name
):
    source = synthetic / name
    if name == "rt.dcm":
        shapes = {("GTV", "GTV"): box(0, -20, 25)}
        source = structure_set(synthetic / "ct", tmp_path / name, shapes).path
    others = [] if name == "slide.dcm" else [x for x in (synthetic / "ct").iterdir() if x != source]
    others += [synthetic / "outline.dcm"] * name.startswith("ct")
    content, path = source.read_bytes(), tmp_path / "damaged.dcm"
    header_bytes = len(content.partition(b"\xe0\x7f\x10\x00")[0])
    refused = 0
    for seed in range(ROUNDS // 3 if name == "slide.dcm" else ROUNDS):
        damaged, chance = bytearray(content), random.Random(seed)
        for _ in range(3):
            damaged[chance.randrange(132, header_bytes)] = chance.choice(b"\0\xff\\ 9-Z")
        path.write_bytes(damaged)
        try:
            read_instance(path)
        except DicomError:
            refused += 1
            continue
        outcome = run_case(*others, path)
        report = next_report(outcome, instances(*others, path), None, Settings())
        assert bool(report) == bool(outcome.result)
        assert outcome.result or outcome.detail
    assert 0 < refused < ROUNDS
