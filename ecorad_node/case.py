"""Everything at hand for one patient. The pipeline needs nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dicom_io.instances import Instance, Role
from ecorad_node.rules.rulings import Approval, Rulings
from ecorad_node.settings.routing import Rule, case_rule
from nomogram import Record


@dataclass(frozen=True)
class Case:
    """`final` means that no more CT slices will come. `senders` says who sent each instance.

    `own` holds the outlines that the node wrote, each with its approval unless it is a draft.
    `aside` are outlines that a person has taken out. They serve only to know their copies by,
    as do `drafts` that lie outside the case. `reported_as` holds the definitions of the slides'
    features in its last report.
    """

    instances: Sequence[Instance]
    record: Record | None
    final: bool
    rulings: Rulings = field(default_factory=Rulings)
    senders: Mapping[str, str] = field(default_factory=dict)
    own: Mapping[str, Approval | None] = field(default_factory=dict)
    aside: Sequence[Instance] = ()
    drafts: Sequence[Instance] = ()
    reported_as: Mapping[str, str] = field(default_factory=dict)

    def having(self, role: Role) -> list[Instance]:
        return sorted((x for x in self.instances if x.role is role), key=lambda x: x.uid)

    @property
    def passed_over(self) -> set[str]:
        """The outlines that a person has ruled out, or has approved another in place of."""
        found = set(self.rulings.passed_over)
        for outline in self.having(Role.OUTLINE):
            if outline.uid not in self.rulings.passed_over and (x := self.own.get(outline.uid)):
                found |= x.replaces
        return found

    def rule(self, rules: Sequence[Rule], inputs: Sequence[Instance]) -> Rule | None:
        """The rule that routes whatever is made of these inputs."""
        sent = [x for x in inputs if x.uid not in self.own]
        for own in (self.own[x.uid] for x in inputs if x.uid in self.own):
            sent += self.stand_ins(own)
        return case_rule(rules, ((x, self.senders.get(x.uid, "")) for x in sent))

    def stand_ins(self, approval: Approval | None) -> list[Instance]:
        """Nobody sent an outline of our own. The measurements, and what it replaces, were sent."""
        replaced = approval.replaces - self.own.keys() if approval else ()
        return [x for x in self.instances if x.role is Role.MEASUREMENT or x.uid in replaced]
