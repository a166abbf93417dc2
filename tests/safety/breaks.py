"""Ways to break each safety rule, and the tests that must then fail."""

from typing import NamedTuple


class Break(NamedTuple):
    rule: str
    file: str
    old: str
    new: str
    tests: str


def _in(file, tests, **rules):
    """A rule is a condition that becomes false, or a pair of the text and its replacement."""
    pairs = {name: (x, "False") if isinstance(x, str) else x for name, x in rules.items()}
    return [Break(name.replace("_", " "), file, *x, tests) for name, x in pairs.items()]


BREAKS = [
    *_in(
        "ecorad_node/rules/identity.py",
        "ecorad_node/test_rules_identity.py",
        names_conflict="_names_conflict(a.name, b.name)",
        birth_dates_conflict="all(born) and born[0] != born[1]",
        sexes_conflict="a.sex != b.sex",
        the_records_birth_date_conflicts="born != record.birth_date",
        a_row_without_issuer_fits_one_patient=("namesakes == 1", "True"),
        a_row_fits_its_own_issuer=("r.issuer == issuer", "True"),
    ),
    *_in(
        "ecorad_node/store/cases.py",
        "ecorad_node/test_operations.py -k two_issuers",
        a_patient_is_an_id_with_its_issuer=("same_id, cases.c.issuer == issuer", "same_id"),
    ),
    *_in(
        "dicom_io/instances.py",
        "ecorad_node/test_operations.py -k two_issuers",
        ids_are_text=('id=text(dataset, "PatientID")', 'id=text(dataset, "PatientID").lstrip("0")'),
    ),
    *_in(
        "nomogram/population.py",
        "nomogram/test_prediction.py",
        no_m1='m.value == "1"',
        no_stage_iv='stage.value == "4"',
        no_y_prefix='"y" in each.prefix',
        no_r_prefix='"r" in each.prefix',
        no_clinical_stage='"c" in each.prefix',
        no_tis=('("is", "0")', '("0",)'),
        no_t0=('("is", "0")', '("is",)'),
        no_tx=("for each in (t, n) if", "for each in (n,) if"),
        no_nx=("for each in (t, n) if", "for each in (t,) if"),
        no_neoadjuvant_treatment=("if record.neoadjuvant:", "if False:"),
        no_exclusion=("if record.exclusion:", "if False:"),
        rectal_needs_neoadjuvant_stated="record.site is Site.RECTUM",
        m0_is_printed_as_assumed="record.stage is None",
        no_treatment_is_printed_as_assumed="record.neoadjuvant is None",
    ),
    *_in(
        "ecorad_node/rules/protocol.py",
        "ecorad_node/test_rules_ct.py",
        the_portal_phase_is_printed_as_assumed=('assumptions.append("The CT is in', 'str("'),
        the_surgery_date_is_printed_as_assumed=("assumptions.append(\n", "str(\n"),
        not_unenhanced=('phase != "portal"', 'phase not in ("portal", "unenhanced")'),
        not_arterial=('phase != "portal"', 'phase not in ("portal", "arterial")'),
        not_after_surgery="scanned > surgery",
        not_over_90_days_before=("BEFORE_SURGERY = 90", "BEFORE_SURGERY = 900"),
        axial="abs(tumour.grid.normal[2]) < math.cos(math.radians(MOST_TILT_DEGREES))",
        pixels_from_half_a_mm=("finest <= spacing", "0 <= spacing"),
        pixels_up_to_1_mm=("spacing <= coarsest", "spacing <= 9"),
        slices_up_to_5_mm="tumour.thickness_mm > THICKEST_MM + SLACK_MM",
        no_gap="not tumour.evenly_spaced",
        at_least_30_squares="squares < FEWEST_SQUARES",
        thick_slices_are_noted="tumour.thickness_mm > COHORT_THICKEST_MM + SLACK_MM",
    ),
    *_in(
        "ecorad_node/fusion.py",
        "ecorad_node/test_rules_ct.py",
        a_ct_that_is_left_out_enters_no_estimate=("not ct.left_out", "True"),
    ),
    *_in(
        "dicom_io/tumour.py",
        "dicom_io/test_ct.py -k another_phase",
        the_outlines_own_series=("if not found and not series_uids:", "if not found:"),
    ),
    *_in(
        "ecorad_node/rules/segment.py",
        "ecorad_node/test_rules_outline.py",
        codes_go_before_names=("or coded or named", "or named or coded"),
        organ_overrides_no_name=('{"", "ORGAN", ', '{"", '),
        a_lone_segment_may_be_something_else=("found = unnamed\n", "found = list(segments)\n"),
        doubt_holds_the_case="len(found) > 1",
    ),
    *_in(
        "ecorad_node/rules/tumour.py",
        "ecorad_node/test_rules_outline.py",
        a_segment_outside_the_bowel_holds="Site.ELSEWHERE in segment.sites(tumour)",
        a_scan_outside_the_bowel_holds="protocol.is_of_another_part(header)",
        a_case_is_one_tumour="len(candidates) > 1",
    ),
    *_in(
        "ecorad_node/rules/review.py",
        "ecorad_node/test_rules_outline.py -k machines",
        a_machines_outline_does_not_count="each.segment.by_machine",
        nor_does_its_unchanged_copy="_same_voxels(each, draft)",
    ),
    *_in(
        "dicom_io/outlines.py",
        "ecorad_node/test_drafts.py -k no_copy",
        our_draft_does_not_count="self.parameters == as_drafted(self.shape.masks)",
    ),
    *_in(
        "ecorad_node/rules/slides.py",
        "ecorad_node/test_rules_slides.py -k 'not_used or waits'",
        the_resections_accession=("None if same", "None if True"),
        not_collected_before_surgery="days < 0",
        within_60_days="days > MOST_DAYS_AFTER_SURGERY",
        never_a_biopsy="_BIOPSY.search(words(each))",
        never_another_organ="named == {Site.ELSEWHERE}",
        a_slide_waits_to_be_tied="not (tied or presume)",
    ),
    *_in(
        "ecorad_node/report/chain.py",
        "ecorad_node/test_report.py",
        a_report_names_the_one_it_replaces=("replaces=replaces,", "replaces=None,"),
        the_same_input_makes_nothing_new=("if fingerprint == (", "if 0 == ("),
        a_withdrawal_says_so=("[sentences.WITHDRAWN, *", "[*"),
        provenance=("sentences.provenance(result)", "()"),
        model_checksums=("            if checksum\n", "            if False\n"),
    ),
    *_in(
        "ecorad_node/store/jobs.py",
        "ecorad_node/test_setbacks.py -k 'withdrawn and sqlite'",
        a_failed_job_leaves_no_stale_result="failed and job.lane == Lane.REPORT",
    ),
    *_in(
        "ecorad_node/store/outbox.py",
        "ecorad_node/test_setbacks.py -k 'refused and sqlite'",
        a_refused_report_never_follows_its_successor="item.output not in EXTRAS",
    ),
    *_in(
        "ecorad_node/pipeline.py",
        "ecorad_node/test_slide_methods.py -k trained_on",
        a_model_gets_its_own_definition=(
            "without_terms(stains, others)",
            "without_terms(stains, ())",
        ),
    ),
    *_in(
        "ecorad_node/report/sentences.py",
        "ecorad_node/test_report.py",
        research_use=("For research use only. Not a medical device.", "For use."),
    ),
    *_in(
        "dicom_io/reports/document.py",
        "ecorad_node/test_report.py",
        unverified=("    file = ", '    document.VerificationFlag = "VERIFIED"\n    file = '),
    ),
    *_in(
        "ecorad_node/store/resent.py",
        "ecorad_node/test_operations.py -k resent",
        a_corrected_header_counts=("HEADER: Standing.CURRENT", "HEADER: Standing.REPEAT"),
    ),
    *_in(
        "dicom_io/instances.py",
        "ecorad_node/test_slide_command.py -k dicom",
        our_own_outputs_are_ignored='"ImageOrientationSlide" in dataset',
    ),
    *_in(
        "ecorad_node/settings/__init__.py",
        "ecorad_node/test_settings.py",
        dicom_listens_on_loopback=(
            '127.0.0.1", description="Where DICOM',
            '0.0.0.0", description="',
        ),
        http_listens_on_loopback=('127.0.0.1", description="Where HTTP', '0.0.0.0", description="'),
        other_addresses_need_allowed_peers="not self.allowed_peers",
    ),
    *_in(
        "ecorad_node/console/gate.py",
        "ecorad_node/console/test_access.py -k no_route",
        the_console_needs_a_login='request.scope["path"] != LOGIN',
    ),
    *_in(
        "dicom_io/errors.py",
        "ecorad_node/test_isolation.py -k dropped",
        logs_hold_no_names=("None) or type(error).__name__", "None) or str(error)"),
    ),
]
