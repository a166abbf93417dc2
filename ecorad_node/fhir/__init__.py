"""FHIR R4: mCODE stages in, risk assessments out."""
