"""EcoRad Node: puts CT features, slides, the nomogram and DICOM together. Start at pipeline.py."""

__version__ = "0.5.0"
