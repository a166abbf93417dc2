"""From folders of images to a table with a row of features for each patient."""
