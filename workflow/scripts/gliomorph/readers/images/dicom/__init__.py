"""DICOM readers. Only `detection` may be imported eagerly: the others import pydicom."""
