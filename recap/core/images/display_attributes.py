"""The DICOM attributes that say how stored values are shown, read as writers really spell them."""

import math
import re
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue

# "2048,5" has a decimal comma. "1,000" may be a thousand, and "2048,1024" two windows.
_DECIMAL_COMMA = re.compile(r"[+-]?(?:0?,\d+|\d+,(?:\d{1,2}|\d\d00|\d{5,}))(?:[eE][+-]?\d+)?")
_POLARITIES = {"MONOCHROME1": "INVERSE", "MONOCHROME2": "IDENTITY"}


class DisplayError(ValueError):
    """The attributes leave open how the image looks. The message completes "The file ..."."""


@dataclass(frozen=True)
class LookupTable:
    """A modality or VOI LUT."""

    first_mapped: int
    entries: np.ndarray


@dataclass(frozen=True)
class Display:
    """All that the greyscale pipeline reads of a header, so that what passes `prepare` can be shown."""

    slope: float
    intercept: float
    centre: float | None
    width: float | None
    function: str
    modality_table: LookupTable | None
    voi_table: LookupTable | None
    padding: tuple[int, ...]  # The stored value, or the two ends of a range.
    inverted: bool


def read_display(dataset: Dataset) -> Display:
    photometric, shape = dataset.PhotometricInterpretation, _code(dataset, "PresentationLUTShape")
    # The two state one inversion, and must agree (PS3.3 C.7.6.1). Nothing says which holds if they do not.
    if shape in _POLARITIES.values() and shape != _POLARITIES[photometric]:
        raise DisplayError(f"is {photometric} with PresentationLUTShape {shape}, which leaves open if bone is white")
    ends = [_number(dataset, keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    return Display(
        slope=_number(dataset, "RescaleSlope") or 1,
        intercept=_number(dataset, "RescaleIntercept") or 0,
        centre=_number(dataset, "WindowCenter"),
        width=_number(dataset, "WindowWidth"),
        function=_code(dataset, "VOILUTFunction"),
        modality_table=_table(dataset, "ModalityLUTSequence"),
        voi_table=_table(dataset, "VOILUTSequence"),
        padding=() if ends[0] is None else tuple(int(end) for end in ends if end is not None),
        inverted=photometric == "MONOCHROME1",
    )


def _code(dataset: Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "").strip().upper()


def _number(dataset: Dataset, keyword: str) -> float | None:
    """Of several windows, the first is the default."""
    try:
        value = dataset.get(keyword)
    except ValueError:  # pydicom refuses the spelling.
        value = dataset.get_item(keyword).value
    if isinstance(value, MultiValue):
        value = next(iter(value), None)
    text = value.decode("latin-1") if isinstance(value, bytes) else "" if value is None else str(value)
    if not (text := text.partition("\\")[0].strip(" \0")):
        return None
    try:
        number = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        raise DisplayError(f"has a {keyword} that is no plain number ({text[:16]!r})") from None
    return number if math.isfinite(number) else None


def _table(dataset: Dataset, keyword: str) -> LookupTable | None:
    """The first item that has data. An empty item states nothing."""
    table = next((item for item in dataset.get(keyword) or () if item.get_item("LUTData") is not None), None)
    if table is None or table.get_item("LUTData").value in (None, b"", []):
        return None
    descriptor = table.get("LUTDescriptor")
    if not isinstance(descriptor, MultiValue | list) or len(descriptor) != 3:
        raise DisplayError(f"has a {keyword} without its LUTDescriptor")
    count, data = descriptor[0] % (1 << 16) or 1 << 16, table.LUTData
    if isinstance(data, bytes):
        byte_order = ">" if dataset.original_encoding[1] is False else "<"
        data = np.frombuffer(data, f"{byte_order}u2" if len(data) >= 2 * count else "u1")
    entries = np.array(data, np.int64, ndmin=1)[:count] % (1 << 16)
    if len(entries) < count:
        raise DisplayError(f"has a {keyword} with {len(entries):,} of its {count:,} entries")
    return LookupTable(descriptor[1], entries)
