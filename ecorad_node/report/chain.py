"""Decides whether a case needs a new report, and writes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dicom_io.instances import Instance
from dicom_io.reports.content import Algorithm, Report, Statement, derived_uid
from dicom_io.reports.document import encode
from ecorad_node.report import concepts as c
from ecorad_node.report import sentences
from ecorad_node.report.groups import measurement_groups
from ecorad_node.result import Outcome, Result
from ecorad_node.settings import Settings
from ecorad_node.software import SOFTWARE

WITHDRAWAL = "withdrawal"  # stands in for a fingerprint


@dataclass(frozen=True)
class Current:
    """The newest report of a case."""

    file: Instance
    fingerprint: str


@dataclass(frozen=True)
class NewReport:
    uid: str
    fingerprint: str
    content: bytes
    replaces: Instance | None


def next_report(
    outcome: Outcome, instances: Sequence[Instance], current: Current | None, settings: Settings
) -> NewReport | None:
    """Return None if the current report still says all there is.

    A case that has lost its result gets a report that withdraws it. The UID depends on what is
    said and on the report replaced, so a step that runs twice makes the same report, while a
    stage that goes from A to B and back makes three.
    """
    fingerprint = outcome.result.fingerprint if outcome.result else WITHDRAWAL
    if fingerprint == (current.fingerprint if current else WITHDRAWAL):
        return None
    replaces = current.file if current else None
    report = Report(
        uid=derived_uid("report", fingerprint, replaces.uid if replaces else ""),
        description="EcoRad result withdrawn",
        conclusion=" ".join([sentences.WITHDRAWN, *outcome.detail]),
        final=True,
        groups=(),
        statements=(Statement(c.INTENDED_USE, sentences.RESEARCH_USE),),
        inputs=(replaces,) if replaces else (),
        software=SOFTWARE,
        algorithms=(),
        private_scheme=c.SCHEME,
        replaces=replaces,
    )
    if outcome.result:
        report = _filled(report, outcome.result, instances)
    if replaces:
        note = Statement(c.COMMENT, sentences.replacement(replaces.uid))
        report = replace(report, statements=(note, *report.statements))
    content = encode(report, enhanced=settings.report_class == "enhanced")
    return NewReport(report.uid, fingerprint, content, replaces)


def _filled(report: Report, result: Result, instances: Sequence[Instance]) -> Report:
    files = {each.uid: each for each in instances}
    risk_group, source = result.prediction.risk_group, result.provenance
    stage = sentences.stage(result.clinical)
    checksums = {
        source.model: source.model_sha256,
        "Nuclei network": source.nuclei_network_sha256,
        "Tissue network": next((each.tissue_network_sha256 for each in result.slides), None),
    }
    return replace(
        report,
        description=f"EcoRad {'risk' if risk_group else 'features'} report (research use)",
        conclusion=sentences.conclusion(result),
        final=risk_group is not None,
        groups=tuple(measurement_groups(result, files)),
        statements=(
            *([Statement(c.RISK_GROUP, c.RISK_GROUPS[risk_group])] if risk_group else []),
            *([Statement(c.STAGE, stage)] if stage else []),
            *(Statement(c.ASSUMPTION, each) for each in result.assumptions),
            *(Statement(c.COMMENT, each) for each in sentences.comments(result)),
            *(Statement(c.PROVENANCE, each) for each in sentences.provenance(result)),
            *report.statements,
        ),
        inputs=tuple(files[each.uid] for each in result.sources),
        algorithms=tuple(
            Algorithm(name, checksum, derived_uid("model", checksum))
            for name, checksum in checksums.items()
            if checksum
        ),
    )
