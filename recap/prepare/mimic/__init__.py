"""What MIMIC-CXR and the data sets drawn from it share."""
