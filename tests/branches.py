"""Prints the share of branches alone from `coverage json`, whose own figure counts lines too."""

import json
import sys

LEAST = 0.9

totals = json.load(sys.stdin)["totals"]
taken, branches = totals["covered_branches"], totals["num_branches"]
print(f"Branches alone: {taken:,} of {branches:,}, or {taken / branches:.1%}. Least: {LEAST:.0%}.")
sys.exit(taken / branches < LEAST)
