"""The statistics of the four studies, on arrays of months, deaths and scores."""
