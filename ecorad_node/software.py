"""How the files that we write name their maker."""

from dicom_io.reports.content import Algorithm, derived_uid
from ecorad_node import __version__

SOFTWARE = Algorithm("EcoRad Node", __version__, derived_uid("software", __version__))
