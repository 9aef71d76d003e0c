"""Reads a single-frame DICOM image. Messages repeat no attribute that could name the patient."""

import os
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.pixels import apply_color_lut, pixel_array
from pydicom.pixels.utils import get_expected_length

from recap.core.errors import RecapError
from recap.core.images.display_attributes import DisplayError, read_display
from recap.core.images.gdcm_process import decode_with_gdcm
from recap.core.images.greyscale import to_grey
from recap.core.images.limits import MAX_DICOM_BYTES, check_size

_GREY = ("MONOCHROME1", "MONOCHROME2")
_COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
_PALETTE = "PALETTE COLOR"
_HTJ2K = (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
_DECODERS = {
    **dict.fromkeys(uid.UncompressedTransferSyntaxes, ""),
    uid.RLELossless: "pydicom",
    **dict.fromkeys((uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEG2000Lossless, uid.JPEG2000), "pillow"),
    **dict.fromkeys(_HTJ2K, "pillow"),
    **dict.fromkeys((uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEGLSNearLossless), "gdcm"),
}
_PIXEL_DATA_TAGS = (b"\xe0\x7f\x10\x00", b"\x7f\xe0\x00\x10")  # Little- and big-endian.
_PIXEL_DATA_TYPES = (b"OB\0\0", b"OW\0\0", b"UN\0\0")
_ITEM_TAG, _END_TAG = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_END_OF_JPEG = b"\xff\xd9"
_ONE_AT_A_TIME = threading.RLock()


def check_dicom(stream: BinaryIO, name: str | Path) -> None:
    """Reads the header, and sees that the file is as long as it says. Decodes nothing."""
    with dicom_damage_reported(name):
        check_pixels(read_to_pixels(stream, name), stream, name)


def read_dicom(stream: BinaryIO, name: str | Path) -> np.ndarray:
    """8-bit pixels as a viewer shows them, [height, width] or [height, width, 3]."""
    with dicom_damage_reported(name):
        syntax = check_pixels(read_to_pixels(stream, name), stream, name)
        stream.seek(0)
        content = stream.read()
        dataset = dcmread(BytesIO(content), force=True)
        # pydicom offers these two to no decoder of ours, though OpenJPEG and GDCM tell them from the stream itself.
        if syntax in _HTJ2K:
            syntax = uid.JPEG2000
        elif syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8:
            syntax = uid.JPEGLossless
        dataset.file_meta.TransferSyntaxUID = syntax
        decoder = _DECODERS[syntax]
        if decoder == "gdcm" and _END_OF_JPEG not in dataset.PixelData:  # GDCM would make up the rest.
            raise EOFError
        stored = (
            decode_with_gdcm(content, syntax) if decoder == "gdcm" else pixel_array(dataset, decoding_plugin=decoder)
        )
        if stored.shape[:2] != (dataset.Rows, dataset.Columns) or stored.ndim != 2 + (dataset.SamplesPerPixel > 1):
            raise ValueError
        if dataset.PhotometricInterpretation in _GREY:
            return to_grey(stored, dataset)
        if dataset.PhotometricInterpretation == _PALETTE:
            colours = apply_color_lut(stored, dataset)[..., :3]
            return (colours >> 8 if colours.max() > 0xFF else colours).astype(np.uint8)
        return (stored >> (dataset.BitsStored - 8)).astype(np.uint8)


@contextmanager
def dicom_damage_reported(name: str | Path) -> Iterator[None]:
    try:
        # pydicom quotes each attribute that it finds odd. The filter that silences it is shared by all threads.
        with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
            yield
    except RecapError:
        raise
    except Exception:  # pydicom and its decoders answer damage with a dozen classes of error.
        raise RecapError(f"{name} is a damaged DICOM file, or is cut short. Copy or export the image again.") from None


def read_to_pixels(stream: BinaryIO, name: str | Path) -> Dataset:
    """The header, after which `stream` stands at the pixels. Call it within `dicom_damage_reported`."""
    size = stream.seek(0, os.SEEK_END)
    if size > MAX_DICOM_BYTES:
        raise RecapError(f"{name} has {size:,} bytes; the limit is {MAX_DICOM_BYTES:,}. Export a single image.")
    stream.seek(0)
    return dcmread(stream, stop_before_pixels=True, force=True)


def check_pixels(header: Dataset, stream: BinaryIO, name: str | Path) -> uid.UID:
    """Refuses what cannot be shown, and returns the transfer syntax. It goes on from `read_to_pixels`."""
    syntax = header.file_meta.get("TransferSyntaxUID") or _bare_syntax(header)
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        stream.seek(0)
        has_pixels = "PixelData" in dcmread(stream, force=True)
    else:
        has_pixels = stream.read(4) in _PIXEL_DATA_TAGS
    if not has_pixels:
        raise RecapError(f"{name} is a DICOM file without pixel data: no image, or one cut short. Name a radiograph.")
    check_size(header.Columns, header.Rows, name)
    if fault := _unsupported(header, syntax):
        raise RecapError(f"{name} {fault}. Export one uncompressed frame of 8 to 16 bits, or a PNG.")
    if header.PhotometricInterpretation in _GREY:
        try:
            read_display(header)
        except DisplayError as error:
            raise RecapError(f"{name} {error}. Correct the header, or export the image as PNG.") from None
    if not syntax.is_deflated:
        # Past the element's type and length. Files misstate whether there is a type.
        stream.seek(4 if stream.read(4) in _PIXEL_DATA_TYPES else 0, os.SEEK_CUR)
        end = _end_of_fragments(stream) if syntax.is_encapsulated else stream.tell() + get_expected_length(header)
        if end > stream.seek(0, os.SEEK_END):
            raise EOFError
    return syntax


def _bare_syntax(header: Dataset) -> uid.UID:
    """Old archives store the data set alone, and pydicom tells its encoding from the first element."""
    implicit, little_endian = header.original_encoding
    if implicit:
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian


def _unsupported(header: Dataset, syntax: uid.UID) -> str | None:
    if (frames := int(header.get("NumberOfFrames") or 1)) > 1:
        return f"has {frames:,} frames"
    if header.BitsAllocated not in (8, 16) or not 8 <= header.BitsStored <= header.BitsAllocated:
        return f"has pixels of {header.BitsStored} bits, stored in {header.BitsAllocated}"
    photometric = header.PhotometricInterpretation
    if photometric not in {1: (*_GREY, _PALETTE), 3: _COLOUR}.get(header.SamplesPerPixel, ()):
        return f"has an unsupported colour model ({photometric!r:.20}, {header.SamplesPerPixel} samples a pixel)"
    if syntax not in _DECODERS:
        return f"has an unsupported compression ({syntax.name})"
    return None


def _end_of_fragments(stream: BinaryIO) -> int:
    while True:
        tag, length = struct.unpack("<4sI", stream.read(8))
        if tag == _END_TAG:
            return stream.tell()
        if tag != _ITEM_TAG:
            raise ValueError
        stream.seek(length, os.SEEK_CUR)
