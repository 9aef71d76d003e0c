"""Reading DICOM files: which are chest radiographs, whose they are, and in which order."""
