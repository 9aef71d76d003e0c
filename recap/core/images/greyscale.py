"""From DICOM's stored values to grey levels: modality transform, VOI transform, polarity (PS3.3 C.11).

Each step maps the values that occur, not the pixels. pydicom's own steps give ranges that depend on the file.
"""

import numpy as np
from pydicom import Dataset

from recap.core.images.display_attributes import Display, LookupTable, read_display


def to_grey(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    display, offsets = read_display(dataset), _within_bits_stored(stored, dataset)
    lowest = int(offsets.min())
    offsets -= lowest
    counts = np.bincount(offsets.ravel())
    values = lowest + np.flatnonzero(counts)
    values = values[~_is_padding(values, display, dataset)]
    grey = np.zeros(len(counts), np.uint8)  # Padding stays black, as air is.
    if len(values):
        brightness = _brightness(values, display, dataset)
        if display.inverted:
            brightness = 1 - brightness
        # 256 equal steps, as in dropping a PNG's low bits. Rounding first keeps a twin's ties on the same side.
        grey[values - lowest] = np.clip(np.floor(np.round(256 * brightness, 6)), 0, 255)
    return grey[offsets]


def _within_bits_stored(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    """The bits above may hold an overlay, or anything (PS3.5 8.1.1). Lossy compression overshoots instead."""
    values, span = stored.astype(np.int32), 1 << dataset.BitsStored
    low = -span // 2 if dataset.PixelRepresentation else 0
    if dataset.get("LossyImageCompression") == "01" and dataset.file_meta.TransferSyntaxUID.is_compressed:
        return values.clip(low, low + span - 1)
    return ((values - low) & (span - 1)) + low


def _is_padding(values: np.ndarray, display: Display, dataset: Dataset) -> np.ndarray:
    if not display.padding:
        return np.zeros(len(values), bool)
    # Writers mix up US and SS here, so the bits are read as the pixels are.
    bounds = np.array(display.padding).astype(np.int16 if dataset.PixelRepresentation else np.uint16)
    return (bounds.min() <= values) & (values <= bounds.max())


def _brightness(values: np.ndarray, display: Display, dataset: Dataset) -> np.ndarray:
    """From 0 to 1, before any inversion."""
    if display.modality_table:
        measured, top = _look_up(values, display.modality_table)
        whole_range = measured / top
    else:
        measured = values * display.slope + display.intercept
        low, high = _stored_range(values, dataset)
        whole_range = (values - low if display.slope > 0 else high - values) / (high - low)
    chosen = _values_of_interest(measured, display)
    # A window that misses every pixel was left behind by a conversion.
    return whole_range if chosen is None or (len(values) > 1 and np.ptp(chosen) == 0) else chosen


def _values_of_interest(measured: np.ndarray, display: Display) -> np.ndarray | None:
    """C.11.2. A table is the maker's own curve, and a window beside it only its approximation."""
    if display.voi_table:
        entries, top = _look_up(measured, display.voi_table)
        return entries / top
    centre, width = display.centre, display.width
    if centre is None or width is None or width <= 0:
        return None
    if display.function == "SIGMOID":
        return 0.5 + np.tanh(2 * (measured - centre) / width) / 2  # 1 / (1 + exp(-4x)), without its overflow.
    if display.function != "LINEAR_EXACT":
        centre, width = centre - 0.5, width - 1
    return np.clip((measured - centre) / width + 0.5, 0, 1) if width > 0 else (measured > centre).astype(float)


def _look_up(values: np.ndarray, table: LookupTable) -> tuple[np.ndarray, int]:
    """The table's outputs, and the top of their range. Tables often declare more bits than they use."""
    top = (1 << max(8, int(table.entries.max()).bit_length())) - 1
    return table.entries[np.clip(np.round(values - table.first_mapped), 0, len(table.entries) - 1).astype(int)], top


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
