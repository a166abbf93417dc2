"""A synthetic patient's identity and clinical record. Nothing here comes from a person."""

from pydicom import Dataset, FileMetaDataset, uid

from dicom_io.attributes import dataset_of
from dicom_io.reports.content import derived_uid

PATIENT_ID = "SYNTHETIC-001"
CLINICAL_TABLE = f"""patient_id,t_stage,n_stage,m_stage,age,site,neoadjuvant,surgery_date
{PATIENT_ID},pT3,pN1b,M0,64,sigmoid colon,no,2026-03-16
"""


def new_instance(
    sop_class: str, study_date: str, series: str, number: int, patient_id: str = PATIENT_ID
) -> Dataset:
    """The attributes that all of the patient's files share. The same call gives the same UIDs."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.update(
        dataset_of(
            SOPClassUID=sop_class,
            SOPInstanceUID=derived_uid(patient_id, series, str(number)),
            SeriesInstanceUID=derived_uid(patient_id, series),
            StudyInstanceUID=derived_uid(patient_id, study_date),
            FrameOfReferenceUID=derived_uid(patient_id, study_date, "frame"),
            PatientID=patient_id,
            PatientName="SYNTHETIC^NOT A PATIENT",
            PatientBirthDate="",
            PatientSex="O",
            StudyDate=study_date,
            StudyTime="090000",
            StudyID="1",
            StudyDescription="SYNTHETIC demonstration",
            AccessionNumber=f"SYN{study_date}",
            ReferringPhysicianName="",
            SeriesDescription=series,
            SeriesNumber=1,
            InstanceNumber=number,
            Manufacturer="EcoRad Node",
        )
    )
    return dataset
