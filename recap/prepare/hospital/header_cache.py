from recap.dicom.files import stamp_of  # noqa: F401
