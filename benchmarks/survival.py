"""LASSO-Cox beside cv.glmnet, and the research commands: python -m benchmarks.survival DATA."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import ECORAD, output, seconds
from nomogram.lasso.path import choose_penalty, fit_lasso, load_kernels
from nomogram.likelihood import Flags, Floats

SHAPES = ((400, 45), (5_000, 500), (50_000, 45))


def simulate(patients: int, features: int) -> tuple[Floats, Floats, Flags]:
    """Neighbouring features correlate at 0.5, every ninth has an effect, and months are whole."""
    random = np.random.default_rng(2027)
    x = random.normal(size=(patients, features))
    for j in range(1, features):
        x[:, j] = 0.5 * x[:, j - 1] + 0.75**0.5 * x[:, j]
    weights = random.normal(size=features) * (np.arange(features) % 9 == 0)
    death = random.exponential(150 * np.exp(-x @ weights / np.linalg.norm(weights)))
    end = random.uniform(36, 110, patients)
    return x, np.ceil(np.minimum(death, end)), death < end


def fit(x: Floats, months: Floats, died: Flags, stop_early: bool) -> float:
    penalty, _ = choose_penalty(x, months, died, [np.arange(len(x)) % 10], stop_early)
    fit_lasso(x, months, died, penalty)
    return penalty


def lasso(scratch: Path) -> None:
    load_kernels()
    print("| Size | cv.glmnet | All 100 penalties | Ratio | Stopping early | Ratio | Penalties |")
    for patients, features in SHAPES:
        sample = simulate(patients, features)
        np.column_stack([*sample, np.arange(patients) % 10]).tofile(scratch / "table")
        script = Path(__file__).parent / "glmnet.R"
        theirs, penalty = map(float, output("Rscript", script, scratch / "table", patients).split())
        with threadpool_limits(1):  # as glmnet runs
            whole, early = (seconds(partial(fit, *sample, x), 3) for x in (False, True))
        print(
            f"| {patients:,} × {features} | {theirs:.2f} s | {whole:.3f} s | {theirs / whole:.1f} "
            f"| {early:.3f} s | {theirs / early:.1f} | {penalty:.5g}, {fit(*sample, True):.5g} |"
        )


def commands(data: Path, scratch: Path) -> None:
    training, temporal, external = (
        data / f"cohort/{name}.csv" for name in ("training", "temporal", "external")
    )
    for command in (
        ("train", training, temporal, "--validate", external),
        ("validate", "bundled", external),
        ("recalibrate", "bundled", external),
        ("classify", temporal, "--label", "os_event"),
    ):
        run = partial(output, *ECORAD, *command, "--out", scratch / command[0])
        print(f"ecorad {command[0]}: {seconds(run, 1):.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["lasso", "commands"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.only != "commands":
            lasso(Path(scratch))
        if options.only != "lasso":
            commands(options.data, Path(scratch))


if __name__ == "__main__":
    main()
