"""The pages that people use: the work list, cases, uploads and the model."""
