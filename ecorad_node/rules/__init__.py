"""The safety rules: which patient, which outline, which CT and which slides."""
