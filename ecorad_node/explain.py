"""Says what the node would do with a file, and why. It changes nothing."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from dicom_io.errors import DicomError
from dicom_io.instances import Instance, Role, read_instance
from ecorad_node.rules.diameter import with_role
from ecorad_node.service.intake import admit
from ecorad_node.settings import Settings
from ecorad_node.settings.routing import Action, Rule, first_rule, marks_tumour

KINDS = {
    Role.CT: "a CT",
    Role.OUTLINE: "an outline",
    Role.SLIDE: "a slide",
    Role.MEASUREMENT: "a tumour's measurement",
}


def explain(path: Path, sender: str, settings: Settings) -> Iterator[str]:
    instance = read_instance(path)
    instance = with_role(instance, marks_tumour(settings.rules, instance, sender))
    yield f"{path}: {KINDS.get(instance.role, 'an object')} from {sender or 'an unnamed sender'}."
    rule = first_rule(settings.rules, instance, sender)
    for tried in settings.rules:
        if tried is rule:
            yield f"  Rule {rule.name!r} fits."
            break
        why = "; ".join(tried.objections(instance, sender))
        yield f"  Rule {tried.name!r} does not fit: {why}."
    else:
        yield "  No rule fits, so the top-level settings apply."
    for line in _consequences(instance, sender, rule, settings):
        yield f"  {line}"


def _consequences(
    instance: Instance, sender: str, rule: Rule | None, settings: Settings
) -> Iterator[str]:
    try:
        admit(instance, sender, settings)
    except DicomError as error:
        yield f"It is refused: {str(error).removeprefix(f'{instance.name}: ')}"
        return
    if rule and rule.action is Action.DISCARD:
        yield "It is acknowledged and discarded."
        return
    if instance.role is Role.OTHER:
        yield "It is stored until it expires, and is no input to any case."
        return
    titles = {peer.ae_title for peer in settings.callers}
    if titles and sender.partition("@")[0] not in titles:
        yield "By C-STORE it would not get in, since allowed_peers lacks this sender."
    yield "It is accepted."
    yield f"Model: {settings.model_for(rule) or 'the bundled one'}."
    for name, outputs in groupby(sorted(settings.route(rule)), key=lambda each: each[0]):
        yield f"{name} gets: {', '.join(output for _, output in outputs)}."
    if not settings.route(rule):
        yield "Its reports go nowhere, and wait in the data folder."
    if any(x.action is Action.ACCEPT for x in settings.rules[: _place(rule, settings)]):
        yield "If another input of its case fits an earlier rule, that one routes the case."


def _place(rule: Rule | None, settings: Settings) -> int | None:
    return settings.rules.index(rule) if rule else None
