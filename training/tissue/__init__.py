"""Training and scoring of the tissue network, and the fitting of the bundled phenotypes."""
