"""The report on a model: one HTML file, with its figures as SVG and their numbers as CSV."""
