"""DICOM in and out: files, CT volumes, outlines, slides, reports and the network.

Import from the modules themselves. Several load slow libraries that the others do not need.
"""
