"""DICOM files of invented patients."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, config, uid

ALPHA = {"PatientID": "A1", "PatientName": "PHANTOM^ALPHA"}
BETA = {"PatientID": "B2", "PatientName": "PHANTOM^BETA"}


def visit(number, date, time="", patient=ALPHA):
    return {**patient, "StudyInstanceUID": f"1.2.3.{number}", "StudyDate": date, "StudyTime": time}


def code(value, meaning, scheme="DCM"):
    item = Dataset()
    item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = value, scheme, meaning
    return [item]


def text_item(concept, text, relationship="CONTAINS"):
    item = Dataset()
    item.RelationshipType, item.ValueType = relationship, "TEXT"
    item.ConceptNameCodeSequence, item.TextValue = concept, text
    return item


def container(concept, *children):
    item = Dataset()
    item.RelationshipType, item.ValueType = "CONTAINS", "CONTAINER"
    item.ConceptNameCodeSequence, item.ContentSequence = concept, list(children)
    return item


def write_image(path, pixels=None, **attributes):
    """Unless given, the pixels are noise that depends on the file's name. An attribute of None is left out."""
    if pixels is None:
        pixels = np.random.default_rng(list(Path(path).name.encode())).integers(0, 256, (32, 32), dtype=np.uint8)
    dataset = Dataset()
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8)
    defaults = {"SOPClassUID": uid.DigitalXRayImageStorageForPresentation, "Modality": "DX", "ViewPosition": "PA"}
    return _write(path, dataset, defaults | attributes)


def write_report(path, content, **attributes):
    """`content` is the findings' text, or content items."""
    dataset = Dataset()
    dataset.SpecificCharacterSet, dataset.ValueType = "ISO_IR 192", "CONTAINER"
    dataset.ConceptNameCodeSequence = code("18748-4", "Diagnostic Imaging Report", "LN")
    dataset.ContentSequence = [text_item(code("121071", "Finding"), content)] if isinstance(content, str) else content
    return _write(path, dataset, {"SOPClassUID": uid.BasicTextSRStorage, "Modality": "SR"} | attributes)


def _write(path, dataset, attributes):
    dataset.SOPInstanceUID = uid.generate_uid(entropy_srcs=[str(path)])
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    path.parent.mkdir(parents=True, exist_ok=True)
    with config.disable_value_validation():
        dataset.update({keyword: value for keyword, value in attributes.items() if value is not None})
        dataset.save_as(path, enforce_file_format=True)
    return path
