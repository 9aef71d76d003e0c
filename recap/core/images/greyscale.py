"""From DICOM's stored values to grey levels: modality transform, VOI transform, polarity (PS3.3 C.11).

Each step maps the values that occur, not the pixels. pydicom's own steps give ranges that depend on the file.
"""

import math

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue


def to_grey(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    offsets = stored.astype(np.int32)
    lowest = int(offsets.min())
    offsets -= lowest
    counts = np.bincount(offsets.ravel())
    values = lowest + np.flatnonzero(counts)
    values = values[~_is_padding(values, dataset)]
    grey = np.zeros(len(counts), np.uint8)  # Padding stays black, as air is.
    if len(values):
        brightness = _brightness(values, dataset)
        # MONOCHROME1 and INVERSE state the same inversion (C.7.6.1), so both together make one.
        if dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE":
            brightness = 1 - brightness
        # 256 equal steps, as in dropping a PNG's low bits. Rounding first keeps a twin's ties on the same side.
        grey[values - lowest] = np.clip(np.floor(np.round(256 * brightness, 6)), 0, 255)
    return grey[offsets]


def _first_number(dataset: Dataset, keyword: str) -> float | None:
    """Of several windows, the first is the default."""
    value = dataset.get(keyword)
    if isinstance(value, MultiValue):
        value = next(iter(value), None)
    if value is None or value == "":
        return None
    number = float(value)
    return number if math.isfinite(number) else None


def _is_padding(values: np.ndarray, dataset: Dataset) -> np.ndarray:
    ends = [_first_number(dataset, keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if ends[0] is None:
        return np.zeros(len(values), bool)
    # Writers mix up US and SS here, so the bits are read as the pixels are.
    kind = np.int16 if dataset.PixelRepresentation else np.uint16
    bounds = np.array([int(end) for end in ends if end is not None]).astype(kind)
    return (bounds.min() <= values) & (values <= bounds.max())


def _brightness(values: np.ndarray, dataset: Dataset) -> np.ndarray:
    """From 0 to 1, before any inversion."""
    if tables := dataset.get("ModalityLUTSequence"):
        measured, top = _look_up(values, tables[0], dataset)
        whole_range = measured / top
    else:
        slope = _first_number(dataset, "RescaleSlope") or 1
        measured = values * slope + (_first_number(dataset, "RescaleIntercept") or 0)
        low, high = _stored_range(values, dataset)
        whole_range = (values - low if slope > 0 else high - values) / (high - low)
    chosen = _values_of_interest(measured, dataset)
    # A window that misses every pixel was left behind by a conversion.
    return whole_range if chosen is None or (len(values) > 1 and np.ptp(chosen) == 0) else chosen


def _values_of_interest(measured: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    """C.11.2. A table is the maker's own curve, and a window beside it only its approximation."""
    if (tables := dataset.get("VOILUTSequence")) and tables[0].get("LUTData"):
        entries, top = _look_up(measured, tables[0], dataset)
        return entries / top
    centre, width = _first_number(dataset, "WindowCenter"), _first_number(dataset, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    function = dataset.get("VOILUTFunction")
    if function == "SIGMOID":
        return 0.5 + np.tanh(2 * (measured - centre) / width) / 2  # 1 / (1 + exp(-4x)), without its overflow.
    if function != "LINEAR_EXACT":
        centre, width = centre - 0.5, width - 1
    return np.clip((measured - centre) / width + 0.5, 0, 1) if width > 0 else (measured > centre).astype(float)


def _look_up(values: np.ndarray, table: Dataset, dataset: Dataset) -> tuple[np.ndarray, int]:
    """The table's outputs, and the top of their range. Tables often declare more bits than they use."""
    count, first_mapped, _ = table.LUTDescriptor
    count = count % (1 << 16) or 1 << 16
    data = table.LUTData
    if isinstance(data, bytes):
        byte_order = ">" if dataset.original_encoding[1] is False else "<"
        data = np.frombuffer(data, f"{byte_order}u2" if len(data) >= 2 * count else "u1")
    entries = np.array(data, np.int64, ndmin=1)[:count] % (1 << 16)
    top = (1 << max(8, int(entries.max()).bit_length())) - 1
    return entries[np.clip(np.round(values - first_mapped), 0, count - 1).astype(int)], top


def _stored_range(values: np.ndarray, dataset: Dataset) -> tuple[int, int]:
    """What BitsStored can hold. Converters declare 16 for any depth, so 16 is narrowed to the bits in use."""
    signed, span = bool(dataset.PixelRepresentation), 1 << dataset.BitsStored
    low = -span // 2 if signed else 0
    high = low + span - 1
    widened = any(not (rest % factor).any() for rest in (values - low, high - values) for factor in (256, 257))
    if dataset.BitsStored == 16 and not widened:
        for size in (1 << bits for bits in range(8, 16)):
            # An inverted twin lies at the other end of the range.
            for start in (0, -size, -size // 2) if signed else (0, span - size):
                if start <= values[0] and values[-1] < start + size:
                    return start, start + size - 1
    return low, high
