"""Model files as the node meets them: which it can feed, and how they are kept."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import ecorad
import pathology
from ecorad_node.errors import NodeError
from ecorad_node.files import write_durably
from ecorad_node.measure.methods import keep_method, kept_methods
from ecorad_node.settings import Settings
from ecorad_node.settings.routing import Rule
from nomogram import Model, load_model
from nomogram.measured import DEFINITION_PREFIX
from nomogram.terms import LABELS, is_imaging
from pathology.reference import Method, current_method


def by_term(groups: Mapping[str, str]) -> dict[str, str]:
    """The definitions of the slides' groups of features, under the names of a model's terms."""
    return {"morisita_cd3" if name == "morisita" else name: x for name, x in groups.items()}


def pinned(model: Model) -> dict[str, str]:
    """The definition that each of its terms was trained on, as far as its table said."""
    return {term: x for term, x in model.definitions.items() if term in model.terms}


def unlike(groups: Mapping[str, str], needed: Mapping[str, str]) -> dict[str, str]:
    """Those of the slides' definitions that are not the `needed` ones, by term."""
    return {term: x for term, x in by_term(groups).items() if needed.get(term, x) != x}


def load_slide_reference(path: Path | None) -> pathology.Reference | None:
    return pathology.load_reference(path) if path else None


def load_node_model(path: Path | None, methods: Sequence[Method] = ()) -> Model:
    """Refuse a model whose coefficients do not hold for the features that the node measures.

    Its slide features must be those of one of the `methods`, which default to today's.
    """
    model = load_model(path)
    if path is None:
        return model
    method = min(
        methods or [current_method()], key=lambda x: bool(unlike(x.definitions, pinned(model)))
    )
    ours = {"ecorad": ecorad.DEFINITION, **by_term(method.definitions)}
    for term in sorted(filter(is_imaging, model.terms)):
        if term not in ours:
            raise NodeError(f"{path}: it needs a {LABELS[term]}, which the node does not measure.")
        # The index has one published formula. A signature's columns could have come from anywhere.
        theirs = model.definitions.get(term, ours[term] if term == "morisita_cd3" else None)
        if theirs is None:
            raise NodeError(
                f"{path}: its table did not say how the {LABELS[term]}'s features were measured. "
                f"Train on one from `cohort extract`, with its column {DEFINITION_PREFIX}{term}."
            )
        if theirs != ours[term]:
            raise NodeError(
                f"{path}: its {LABELS[term]} has the feature definition {theirs!r}, "
                f"and the node's is {ours[term]!r}. "
                "Give the node the cohort's slide reference if it had one, or else extract the "
                "cohort with this version and train again."
            )
    if signature := model.signatures.get("ecorad"):
        if unknown := set(signature.features) - set(ecorad.FEATURE_NAMES):
            raise NodeError(f"{path}: it needs {min(unknown)}, which the node does not measure.")
        if model.placements not in (1, 16):
            raise NodeError(
                f"{path}: it needs {model.placements} placements; the node has 1 or 16."
            )
    return model


class Scoring:
    """The models and the slide reference that settings name, each loaded once.

    Relative paths are within `folder`, which is a node's own. A `chosen` model goes before that of
    any rule. It may be one for slides as they were measured earlier.
    """

    def __init__(
        self, settings: Settings, folder: Path | None = None, chosen: str | None = None
    ) -> None:
        self.settings, self._folder, self._chosen = settings, folder, chosen
        path = settings.slide_reference
        self.reference = load_slide_reference(self._within(path))
        self._models: dict[Path | None, Model] = {}

    def _within(self, path: Path | None) -> Path | None:
        return self._folder / path if path and self._folder else path

    @cached_property
    def method(self) -> Method:
        """How slides are measured today."""
        return current_method(self.reference)

    @cached_property
    def methods(self) -> list[Method]:
        """Today's, and then the others by which the node may have measured a slide."""
        kept = kept_methods(self._folder) if self._folder else []
        return [self.method, *(each for each in kept if each != self.method)]

    def model(self, rule: Rule | None) -> Model:
        path = Path(f"{self._chosen}.json") if self._chosen else self.settings.model_for(rule)
        if path not in self._models:
            methods = self.methods if self._chosen else [self.method] if path else []
            self._models[path] = load_node_model(self._within(path), methods)
        return self._models[path]

    def check(self) -> None:
        """Refuse a bad model now, and not when its first patient comes."""
        for rule in (None, *self.settings.rules):
            self.model(rule)

    def kept_in(self, folder: Path) -> Settings:
        """The settings with copies of their files, so that training over one changes no result."""
        settings, reference = self.settings, self.reference
        keep_method(self.method, folder)

        def copy(rule: Rule | None) -> Path | None:
            kept = keep(self.model(rule).content, folder)
            return settings.model_for(rule) and Path(kept.name)

        rules = (x.model_copy(update={"model": copy(x)}) if x.model else x for x in settings.rules)
        copies = {
            "model": copy(None),
            "slide_reference": reference and Path(keep(reference.to_json(), folder).name),
            "rules": tuple(rules),
        }
        return settings.model_copy(update=copies)


def keep(content: bytes, folder: Path) -> Path:
    """Store a model or a reference under its checksum, so that a report's can always be found."""
    path = folder / f"{hashlib.sha256(content).hexdigest()}.json"
    if not path.exists():  # so that a node can start on a full disk
        write_durably(path, content)
    return path


def save_model(model: Model, path: Path) -> None:
    """A node may be using the file that is there, so that one moves to `replaced/`."""
    if path.exists() and (old := path.read_bytes()) != model.content:
        keep(old, path.parent / "replaced")
    write_durably(path, model.content)
    path.chmod(0o644)  # it holds no patient's data, and the node's user must read it
