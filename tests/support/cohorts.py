"""Simulated patients, as arrays and as tables."""

import csv

import numpy as np

import ecorad

K = ecorad.FEATURE_NAMES[2:8]


def simulated(n, p, tied):
    """Correlated columns of many scales. The first three matter, and the last is constant."""
    random = np.random.default_rng(n + p)
    x = (random.normal(size=(n, p)) + 0.7 * random.normal(size=(n, 1))) * random.uniform(0.2, 9, p)
    x[:, -1] = 0.1
    months = random.exponential(40 * np.exp(-x[:, :3] @ ([0.8, -0.6, 0.4] / x[:, :3].std(axis=0))))
    censored = random.uniform(0, 90, n)
    observed = np.minimum(months, censored)
    return x, np.ceil(observed / 6) if tied else observed, months < censored


def patients(n, seed=0, effects=None, prefix="S", hazard=0.006, k=K):
    """Columns of a cohort. `effects` gives log hazard ratios, and adds any column that it names."""
    random = np.random.default_rng(seed)
    columns = {
        "patient_id": [f"{prefix}{i}" for i in range(n)],
        "t_stage": random.integers(1, 5, n),
        "n_stage": random.integers(0, 3, n),
        "age": random.integers(40, 86, n),
        **{name: random.integers(1, 6, n) for name in k},
    }
    effects = {"t_stage": 0.3, "n_stage": 0.5} | ({K[0]: 0.6} if effects is None else effects)
    for name in effects:
        columns.setdefault(name, random.random(n).round(3))
    risk = sum(weight * (columns[name] - columns[name].mean()) for name, weight in effects.items())
    death, end = random.exponential(np.exp(-risk) / hazard), random.uniform(30, 110, n)
    return columns | {"os_months": np.minimum(death, end).round(1), "os_event": 1 * (death < end)}


def write(path, columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def columns_of(path):
    rows = read(path)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
