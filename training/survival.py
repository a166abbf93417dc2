"""Rebuild the bundled survival model: python -m training.survival DATA [OUT.json]."""

import argparse
from pathlib import Path

from nomogram import Model
from nomogram.cohort import read_cohort
from nomogram.model_file import BUNDLED
from nomogram.recipe import Options, train


def build(data: Path, options: Options) -> Model:
    return train(
        read_cohort([data / "cohort/training.csv", data / "cohort/temporal.csv"]),
        options,
        name="EcoRad default",
        description="405 patients of one hospital (Huang, He et al.)",
    ).model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, nargs="?", default=BUNDLED)
    arguments = parser.parse_args()
    arguments.out.write_bytes(build(arguments.data, Options()).content)


if __name__ == "__main__":
    main()
