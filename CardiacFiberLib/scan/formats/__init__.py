"""Readers and writers of scan files: DICOM, NIfTI, NRRD, PAR/REC and the program's own archive."""
