"""Predicts a yes-or-no outcome from features, as the phenotype and diversity studies did."""
