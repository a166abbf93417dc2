"""The HTTP port: health, metrics, REST, FHIR and DICOMweb."""
