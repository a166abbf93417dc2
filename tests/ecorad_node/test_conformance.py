import re
from pathlib import Path

from pynetdicom import AE, build_context

from dicom_io.network.listener import listen
from ecorad_node.conformance import statement
from tests.support.archives import HOST, free_port


def test_the_stored_statement_is_the_one_that_the_code_gives():
    stored = Path(__file__).parents[2] / "deploy/conformance.md"
    assert stored.read_text() == statement(), "run: ecorad conformance > deploy/conformance.md"


def test_the_listener_accepts_each_class_in_each_syntax_that_is_stated(tmp_path):
    receiving = statement().partition("## Receiving")[2].partition("## Sending")[0]
    uids = re.findall(r"\| (1\.2\.840[\d.]+) \|", receiving)
    syntaxes = [each for each in uids if each.startswith("1.2.840.10008.1.2")]
    classes, port = set(uids) - set(syntaxes), free_port()
    assert len(classes) * len(syntaxes) > 100
    with listen((HOST, port), "ECORAD", (), tmp_path, print):
        for sop_class in classes:  # all together would need more than 128 contexts
            contexts = [build_context(sop_class, syntax) for syntax in syntaxes]
            association = AE().associate(HOST, port, contexts, "ECORAD")
            association.release()
            assert len(association.accepted_contexts) == len(syntaxes)
