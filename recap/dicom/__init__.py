"""What DICOM headers say: which files are chest radiographs, whose they are, and in which order."""
