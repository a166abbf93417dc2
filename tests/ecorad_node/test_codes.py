"""Each code that we write or match, beside pydicom's copy of the standard's dictionaries."""

import re
from collections import defaultdict
from io import BytesIO
from pathlib import Path

from pydicom import dcmread
from pydicom.sr._concepts_dict import concepts as dictionary
from pydicom.sr._snomed_dict import mapping
from pydicom.sr.coding import Code

import ecorad
from dicom_io import lines, outlines, segmentation, slide_outlines, specimens
from ecorad_node.fhir.codes import SITES
from ecorad_node.report import concepts
from ecorad_node.report.chain import next_report
from ecorad_node.rules.segment import TUMOUR_CODES
from ecorad_node.settings import Settings
from ecorad_node.slides import dicom as slide_codes
from nomogram.anatomy import site
from tests.support.dicom import instances

MEANINGS = defaultdict(set)
for scheme, by_keyword in dictionary.items():
    for entry in by_keyword.values():
        for value, (meaning, _) in entry.items():
            MEANINGS[scheme, value].add(meaning.casefold().partition(" (")[0])
# These are in none of its context groups. UCUM's units are built by a grammar, and not listed.
UNLISTED = {("RFC5646", "en"), ("UMLS", "C0034375"), ("UCUM", "mL"), ("UCUM", "/mm2")}


def codes_in(*modules):
    return [x for module in modules for x in vars(module).values() if isinstance(x, Code)]


def test_each_standard_code_that_is_written_has_its_schemes_meaning(synthetic, run_case):
    report = next_report(run_case(synthetic), instances(synthetic), None, Settings())
    written = [
        Code(item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning)
        for element in dcmread(BytesIO(report.content)).iterall()
        if element.VR == "SQ"
        for item in element.value
        if "CodeValue" in item
    ]
    assert len(written) > 100
    for code in (*written, *codes_in(concepts, segmentation, slide_codes)):
        key = code.scheme_designator, code.value
        if key[0] != concepts.SCHEME[0] and key not in UNLISTED:
            # A unit's meaning may be its symbol (PS3.16, 7.2.2).
            symbol = {code.value} if key[0] == "UCUM" and MEANINGS[key] else set()
            assert code.meaning.casefold() in MEANINGS[key] | symbol, code


def test_each_code_that_is_matched_means_what_we_take_it_for():
    def meaning(value):
        value = mapping["SRT"].get(value, value)
        return " ".join(MEANINGS["SCT", value] | MEANINGS["DCM", value])

    for values, expected in (
        (TUMOUR_CODES, "neoplasm|mass|lesion"),
        ([outlines.BACKGROUND], "background"),
        ([slide_outlines.FINDING], "finding"),
        (lines.LABELS, "tracking identifier|finding|short label|comment"),
        (lines.FINDING_SITES, "finding site"),
        (specimens.USING_SUBSTANCE, "using substance"),
        (specimens.SPECIMEN_COLLECTION, "specimen collection"),
        (specimens.PROCESSING_TYPE, "processing type"),
        (specimens.PROCESSING_TIME, "datetime of processing"),
    ):
        assert all(re.search(expected, meaning(each)) for each in values), values
    listed = {code: site(meaning(code)) for code in SITES if meaning(code)}
    assert len(listed) >= 12
    assert listed.items() <= SITES.items()


def test_the_private_codes_are_distinct_short_enough_and_documented():
    named = [*codes_in(concepts), *concepts.RISK_GROUPS.values()]
    named = [each for each in named if each.scheme_designator == concepts.SCHEME[0]]
    own = [*named, *map(concepts.k_value, ecorad.FEATURE_NAMES)]
    assert len({x.value for x in own}) == len({x.meaning for x in own}) == len(own)
    assert all(len(x.value) <= 16 and len(x.meaning) <= 64 for x in own)
    manual = "".join(x.read_text() for x in (Path(__file__).parents[2] / "docs").rglob("*.md"))
    assert [x.value for x in named if f"`{x.value}`" not in manual] == []
