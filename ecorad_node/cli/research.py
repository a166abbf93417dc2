"""Commands that fit and judge models on tables."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from ecorad_node import __version__
from ecorad_node.cli.node import Config
from ecorad_node.cli.output import progress_bar, say
from ecorad_node.errors import NodeError

if TYPE_CHECKING:
    from nomogram import Model
    from nomogram.cohort import Cohort

SOFTWARE = f"EcoRad Node {__version__}"

ModelFile = Annotated[Path, Argument(help="A model file, or the word `bundled`.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Groups = Annotated[
    list[str] | None,
    Option("--features", metavar="PREFIX", help="Use only this group, such as k. May be repeated."),
]
Covariates = Annotated[
    list[str] | None,
    Option("--covariate", metavar="COLUMN", help="Describe and adjust for it. May be repeated."),
]


def train(
    tables: Annotated[list[Path], Argument(help="Tables with stage, outcomes and features.")],
    out: Annotated[Path, Option(help="Gets model.json and report.html.")],
    recipe: Annotated[
        Literal["default", "paper"],
        Option(case_sensitive=False, help="`paper` repeats the CT study."),
    ] = "default",
    penalty: Annotated[
        float | None, Option("--lambda", help="The LASSO's penalty, in place of cross-validation.")
    ] = None,
    validate: Annotated[
        list[Path] | None, Option(help="Other patients to judge the model on. May be repeated.")
    ] = None,
    features: Groups = None,
    covariate: Covariates = None,
    sizes: Annotated[Path | None, Option(help="A table of K at several sizes of square.")] = None,
    name: Annotated[str | None, Option(help="What reports call the model.")] = None,
    rounds: Annotated[int, Option(min=20, max=2000, help="Bootstrap rounds.")] = 400,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Fit a survival model to a cohort, and write a report on it."""
    from ecorad_node.models import save_model
    from ecorad_node.settings import load_settings
    from nomogram import recipe as recipes
    from nomogram.cohort import read_cohort
    from nomogram.report.survival import ReportOptions, check_tables, survival_report
    from nomogram.sizes import read_sizes

    if penalty is not None and not 1e-6 <= penalty <= 1e6:
        raise NodeError(f"--lambda must be from 0.000001 to 1,000,000, and it is {penalty:g}.")
    if name is not None and not (name.strip() and name.isprintable() and len(name) <= 64):
        raise NodeError("--name must be one line of at most 64 characters.")
    _check_folder(out)
    cohort = read_cohort(tables, metastatic=recipe == "paper")
    others = [read_cohort([each], metastatic=recipe == "paper") for each in validate or ()]
    check_tables([cohort, *others], covariate or ())
    limits, by_size = load_settings(config).risk_limits, read_sizes(sizes, cohort) if sizes else {}
    with progress_bar("Bootstrap") as progress:
        training = recipes.train(
            cohort,
            recipes.Options(recipe, penalty, _groups(features), rounds, seed),
            name=name or f"EcoRad {recipe} recipe on {cohort.name}",
            progress=progress,
        )
    save_model(training.model, out / "model.json")
    for line in (_flow(cohort), *training.notes, f"Model: {out / 'model.json'}"):
        say(line)
    options = ReportOptions(SOFTWARE, limits, covariate or (), by_size, seed)
    _publish(out, *survival_report(training, others, options))


def validate(
    model: ModelFile,
    tables: Annotated[list[Path], Argument(help="Patients whom the model was not fitted on.")],
    out: Annotated[Path, Option(help="Gets report.html.")] = Path("validation"),
    covariate: Covariates = None,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Write a report on how a model does in other patients."""
    from ecorad_node.settings import load_settings
    from nomogram.cohort import read_cohort
    from nomogram.report.survival import ReportOptions, check_tables, survival_report

    _check_report_folder(out)
    loaded, limits = _load(model), load_settings(config).risk_limits
    cohorts = [read_cohort([each], metastatic=loaded.recipe == "paper") for each in tables]
    check_tables(cohorts, covariate or ())
    options = ReportOptions(SOFTWARE, limits, covariate or (), seed=seed)
    _publish(out, *survival_report(loaded, cohorts, options))


def recalibrate(
    model: ModelFile,
    tables: Annotated[list[Path], Argument(help="This site's patients, with their outcomes.")],
    out: Annotated[Path, Option(help="A .json file, or a folder to get model.json.")] = Path(
        "recalibrated"
    ),
    seed: Seed = 0,
) -> None:
    """Fit a model's baseline, and its slope if there are deaths enough, to this site."""
    from ecorad_node.models import save_model
    from nomogram.cohort import read_cohort
    from nomogram.recalibration import DEATHS_FOR_SLOPE, recalibrate
    from nomogram.terms import describe

    path = out if out.suffix.lower() == ".json" else out / "model.json"
    _check_folder(path.parent)
    parent, cohort = _load(model), read_cohort(tables)
    with progress_bar("Bootstrap") as progress:
        found = recalibrate(parent, cohort, seed, progress)
    save_model(found.model, path)
    say(_flow(cohort))
    for each in found.checks:
        slope = (
            f"slope {each.slope:.2f}" if each.slope else f"a slope needs {DEATHS_FOR_SLOPE} deaths"
        )
        say(f"{describe(each.submodel)}: {each.patients} patients, {each.deaths} deaths; {slope}.")
        say(
            f"  3-year survival: observed {each.observed:.3f}, "
            f"predicted {each.predicted_before:.3f} before and {each.predicted_after:.3f} after. "
            f"Brier score {each.brier_before:.4f} before and {each.brier_after:.4f} after."
        )
    for line in ("Each figure after comes from held-out folds.", *found.notes, f"Model: {path}"):
        say(line)


def classify(
    table: Annotated[Path, Argument(help="A table with patient_id, the label and features.")],
    label: Annotated[str, Option(metavar="COLUMN", help="The yes-or-no outcome.")],
    out: Annotated[Path, Option(help="Gets report.html.")] = Path("classification"),
    positive: Annotated[str | None, Option(help="The label's value that means yes.")] = None,
    features: Groups = None,
    covariate: Covariates = None,
    select: Annotated[int, Option(min=1, max=50, help="How many features a fold selects.")] = 5,
    repeats: Annotated[int, Option(min=1, max=1000, help="Of 3-fold cross-validation.")] = 100,
    seed: Seed = 0,
) -> None:
    """Compare twelve ways to predict a yes-or-no outcome from features."""
    from nomogram.classify.pipelines import compare
    from nomogram.classify.table import read_labelled
    from nomogram.report.classification import classification_report

    _check_report_folder(out)
    found = read_labelled(table, label, positive, _groups(features), covariate or ())
    for note in found.notes:
        say(note)
    with progress_bar("Cross-validation") as progress:
        compared = compare(found.x, found.label, select, repeats, seed, progress)
    _publish(out, *classification_report(found, compared, select, seed))


def _load(path: Path) -> "Model":
    from nomogram import load_model

    return load_model(None if str(path) == "bundled" and not path.is_file() else path)


def _groups(prefixes: list[str] | None) -> list[str]:
    from nomogram.terms import PREFIXES

    known = {prefix.rstrip("_"): group for group, prefix in PREFIXES.items()}
    asked = [x.strip().rstrip("_*").casefold() for each in prefixes or () for x in each.split(",")]
    if unknown := set(asked) - known.keys():
        raise NodeError(f"--features takes {', '.join(known)}; not {min(unknown)!r}.")
    return [known[each] for each in asked]


def _flow(cohort: "Cohort") -> str:
    left_out = "".join(f" {n} left out: {cause}." for cause, n in cohort.left_out.items())
    return f"{len(cohort)} patients, {cohort.died.sum()} deaths.{left_out}"


def _check_folder(out: Path) -> None:
    """Before the long wait."""
    if not (nearest := next(x for x in (out, *out.absolute().parents) if x.exists())).is_dir():
        raise NodeError(f"{nearest}: it is a file, and --out needs a folder.")


def _check_report_folder(out: Path) -> None:
    _check_folder(out)
    if (out / "model.json").exists() and (out / "tables/optimism.csv").exists():
        raise NodeError(f"{out}: it holds a model's training report. Choose another --out.")


def _publish(out: Path, verdict: list[str], files: dict[str, bytes]) -> None:
    from ecorad_node.files import replace_set

    replace_set(out, files)
    for line in (*verdict, f"Report: {out / 'report.html'}"):
        say(line)
