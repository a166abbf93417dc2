"""LASSO-Cox beside cv.glmnet, and the research commands."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.figures import Figure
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


def lasso(data: Path, scratch: Path) -> Iterator[Figure]:
    load_kernels()
    for patients, features in SHAPES:
        sample = simulate(patients, features)
        np.column_stack([*sample, np.arange(patients) % 10]).tofile(scratch / "table")
        script = Path(__file__).parent / "glmnet.R"
        theirs, penalty = map(float, output("Rscript", script, scratch / "table", patients).split())
        name = f"{patients:,} × {features}"
        yield Figure(f"{name}, cv.glmnet", theirs, "s")
        for way, stop_early in (("all 100 penalties", False), ("stopping early", True)):
            with threadpool_limits(1):  # as glmnet runs
                ours = seconds(partial(fit, *sample, stop_early), 5 if patients < 1000 else 1)
            yield Figure(f"{name}, {way}", ours, "s")
            yield Figure(f"{name}, {way}, beside glmnet", theirs / ours, "times as fast", least=2)
        yield Figure(f"{name}, our penalty over glmnet's", fit(*sample, True) / penalty)


def commands(data: Path, scratch: Path) -> Iterator[Figure]:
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
        most = 60 if command[0] == "train" else None
        yield Figure(f"ecorad {command[0]}", seconds(run, 1), "s", most=most)
