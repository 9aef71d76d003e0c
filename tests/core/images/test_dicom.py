import base64
import shutil
import subprocess
from io import BytesIO

import gdcm
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import apply_windowing

from recap.core.errors import RecapError
from recap.core.images.loading import check_image, load_image

RAMP = np.arange(256, dtype=np.uint8).reshape(8, 32)
DEEP = np.random.default_rng(0).integers(0, 4096, (40, 48), dtype=np.uint16)
COLOUR = np.random.default_rng(0).integers(0, 256, (8, 12, 3), dtype=np.uint8)


def dicom(pixels, bits=None, photometric="MONOCHROME2", **attributes):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    dataset.update(attributes)
    return dataset


def table(entries, first=0, kind="OW"):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), first, 16])
    item.add_new("LUTData", kind, np.array(entries, "<u2").tobytes() if kind == "OW" else list(entries))
    return [item]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "IM0001"


@pytest.fixture
def shown(path):
    def show(dataset):
        dataset.save_as(path, enforce_file_format=True)
        check_image(path)
        return np.asarray(load_image(path))

    return show


def compress(dataset, path, syntax):
    dataset.save_as(path, enforce_file_format=True)
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    compressed = dcmread(path)
    assert compressed.file_meta.TransferSyntaxUID == syntax
    return compressed


@pytest.mark.parametrize(("used", "declared"), [(8, 8), (10, 10), (12, 12), (15, 15), (16, 16), (12, 16)])
def test_twins_are_exact(shown, tmp_path, used, declared):
    kind = "1" if declared == 8 else "2"
    values = np.random.default_rng(0).integers(5, 2**used - 9, (16, 24))
    expected, top = values >> (used - 8), 2**used - 1
    Image.fromarray(values.astype(f"u{kind}")).save(tmp_path / "twin.png")
    assert np.array_equal(load_image(tmp_path / "twin.png"), expected)
    window = {"WindowCenter": 2 ** (used - 1), "WindowWidth": 2**used}
    for stored, photometric, attributes in (
        (values, "MONOCHROME2", {}),
        (values, "MONOCHROME2", window),
        (top - values, "MONOCHROME1", {}),
        (2**declared - 1 - values, "MONOCHROME1", {}),
        (top - values, "MONOCHROME1", {**window, "PresentationLUTShape": "INVERSE"}),
        (top - values, "MONOCHROME2", {"RescaleSlope": -1, "RescaleIntercept": top}),
    ):
        assert np.array_equal(shown(dicom(stored.astype(f"u{kind}"), declared, photometric, **attributes)), expected)
    assert np.array_equal(shown(dicom((values - 2 ** (used - 1)).astype(f"i{kind}"), declared)), expected)


def test_a_dark_image_is_not_brightened(shown):
    assert np.array_equal(shown(dicom(DEEP // 4, 12)), DEEP >> 6)
    assert np.array_equal(shown(dicom((RAMP // 4).astype(np.uint16) * 257)), RAMP // 4)


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_the_first_window_follows_the_standard(shown, function):
    dataset = dicom(RAMP, WindowCenter=[100, 30], WindowWidth=[20, 90], VOILUTFunction=function)
    assert np.abs(shown(dataset) - apply_windowing(RAMP, dataset)).max() <= 1


def test_the_window_applies_to_rescaled_values(shown):
    dataset = dicom(DEEP, 12, RescaleSlope=2, RescaleIntercept=-1000, WindowCenter=1048, WindowWidth=2048)
    assert np.abs(shown(dataset) - np.clip((DEEP - 512.0) // 4, 0, 255)).max() <= 1


@pytest.mark.parametrize(("centre", "width"), [("", ""), (0, 0), (9000, 100)])
def test_a_useless_window_is_ignored(shown, centre, width):
    assert np.array_equal(shown(dicom(DEEP, 12, WindowCenter=centre, WindowWidth=width)), DEEP >> 4)


@pytest.mark.parametrize("kind", ["OW", "US"])
def test_lookup_tables(shown, kind):
    curve = table([index * 32 for index in range(128)], first=64, kind=kind)
    expected = np.clip(RAMP.astype(int) - 64, 0, 127) * 2
    assert np.array_equal(shown(dicom(RAMP, VOILUTSequence=curve, WindowCenter=9, WindowWidth=9)), expected)
    assert np.array_equal(shown(dicom(RAMP, ModalityLUTSequence=curve)), expected)
    windowed = dicom(RAMP, ModalityLUTSequence=curve, WindowCenter=1024, WindowWidth=2048)
    assert np.array_equal(shown(windowed), np.minimum(expected * 2, 255))


def test_padding_is_black_and_does_not_widen_the_range(shown):
    dataset = dicom(np.where(DEEP < 99, DEEP + 60_000, DEEP), photometric="MONOCHROME1")
    dataset.add_new("PixelPaddingValue", "US", 60_099)
    dataset.add_new("PixelPaddingRangeLimit", "US", 60_000)
    assert np.array_equal(shown(dataset), np.where(DEEP < 99, 0, 255 - (DEEP >> 4)))


def test_colour_and_palette(shown):
    assert np.array_equal(shown(dicom(COLOUR, photometric="RGB")), COLOUR)
    dataset = dicom(RAMP, photometric="PALETTE COLOR")
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", ((255 - RAMP).astype("<u2") << 8).tobytes())
    assert np.array_equal(shown(dataset), np.dstack([255 - RAMP] * 3))


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless])
def test_lossless_compression_changes_nothing(shown, path, syntax):
    assert np.array_equal(shown(compress(dicom(DEEP, 12), path, syntax)), DEEP >> 4)
    assert np.array_equal(shown(compress(dicom(RAMP), path, syntax)), RAMP)
    assert np.array_equal(shown(compress(dicom((DEEP - 2048).astype(np.int16)), path, syntax)), DEEP >> 4)


def test_baseline_jpeg_matches_the_jpeg_file(shown):
    jpeg, dataset = BytesIO(), dicom(RAMP)
    Image.fromarray(RAMP).save(jpeg, "JPEG")
    dataset.file_meta.TransferSyntaxUID, dataset.PixelData = uid.JPEGBaseline8Bit, encapsulate([jpeg.getvalue()])
    assert np.array_equal(shown(dataset), Image.open(jpeg))


@pytest.mark.parametrize(("implicit", "order"), [(True, "<"), (False, "<"), (False, ">")])
def test_a_file_without_preamble_or_meta_header(path, implicit, order):
    dataset = dicom(DEEP, 12, PixelData=DEEP.astype(f"{order}u2").tobytes())
    del dataset.file_meta
    dataset.save_as(path, implicit_vr=implicit, little_endian=order == "<")
    check_image(path)
    assert np.array_equal(load_image(path), DEEP >> 4)


def test_a_deflated_file(shown):
    dataset = dicom(RAMP)
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert np.array_equal(shown(dataset), RAMP)


@pytest.mark.parametrize("read", [load_image, check_image])
def test_what_cannot_be_shown_is_named(path, read):
    report, video = dicom(RAMP), dicom(RAMP, PixelData=encapsulate([b"film"]))
    del report.PixelData
    video.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    for dataset, cause in (
        (dicom(np.stack([RAMP] * 3)), "has 3 frames"),
        (report, "without pixel data"),
        (video, "unsupported compression .MPEG2"),
        (dicom(RAMP, Rows=60_000, Columns=60_000), "limit is 64,000,000"),
        (dicom(RAMP, BitsAllocated=32), "stored in 32"),
        (dicom(RAMP, PhotometricInterpretation="CMYK"), "colour model"),
    ):
        dataset.save_as(path, enforce_file_format=True)
        with pytest.raises(RecapError, match=f"IM0001 .*{cause}"):
            read(path)


@pytest.mark.parametrize("read", [load_image, check_image])
def test_a_file_cut_anywhere_is_refused(path, read):
    for dataset in (dicom(DEEP), compress(dicom(DEEP), path, uid.JPEGLSLossless)):
        dataset.save_as(path, enforce_file_format=True)
        content = path.read_bytes()
        for length in range(132, len(content), 61):
            path.write_bytes(content[:length])
            with pytest.raises(RecapError, match="cut short"):
                read(path)


def test_a_decoder_that_fails_takes_nothing_with_it(shown, path):
    sound, damaged = compress(dicom(DEEP, 12), path, uid.JPEGLosslessSV1), dcmread(path)
    (frame,) = generate_frames(sound.PixelData, number_of_frames=1)
    for broken in (frame[:2] + bytes(40) + frame[42:], frame[:1000]):
        damaged.PixelData = encapsulate([broken])
        with pytest.raises(RecapError, match="damaged"):
            shown(damaged)
    assert np.array_equal(shown(sound), DEEP >> 4)


def test_real_radiographs_show_the_spine_brighter_than_the_lungs(shared):
    files = sorted((shared / "data" / "dicom").iterdir())
    assert len(files) == 2
    for file in files:
        pixels = np.asarray(load_image(file).resize((100, 100)))
        assert pixels[30:60, 46:54].mean() > pixels[30:50, 25:35].mean() + 40


@pytest.mark.parametrize(("photometric", "shape"), [("MONOCHROME2", "INVERSE"), ("MONOCHROME1", "IDENTITY")])
def test_two_polarities_that_disagree_are_refused_by_the_check(path, photometric, shape):
    dicom(RAMP, photometric=photometric, PresentationLUTShape=shape).save_as(path, enforce_file_format=True)
    with pytest.raises(RecapError, match=f"{photometric} with PresentationLUTShape {shape}"):
        check_image(path)


def respelt(path, keyword, spelling):
    others = {"WindowCenter": 2048, "WindowWidth": 3000}
    dicom(DEEP, 12, **others | {keyword: "7" * 12}).save_as(path, enforce_file_format=True)
    path.write_bytes(path.read_bytes().replace(b"7" * 12, spelling.ljust(12).encode()))


@pytest.mark.parametrize(
    ("keyword", "spelling", "number"),
    [("WindowCenter", "1500,5", 1500.5), ("RescaleSlope", "0,500", 0.5), ("WindowWidth", "900,25\\40,5", 900.25)],
)
def test_a_decimal_comma_is_a_decimal_point(shown, path, keyword, spelling, number):
    expected = shown(dicom(DEEP, 12, **{"WindowCenter": 2048, "WindowWidth": 3000} | {keyword: number}))
    respelt(path, keyword, spelling)
    check_image(path)
    assert np.array_equal(load_image(path), expected)


@pytest.mark.parametrize("spelling", ["2,048", "2048,1024", "wide"])
def test_a_number_whose_meaning_is_open_is_refused_by_the_check(path, spelling):
    respelt(path, "WindowWidth", spelling)
    with pytest.raises(RecapError, match="WindowWidth that is no plain number"):
        check_image(path)


@pytest.mark.parametrize("keyword", ["ModalityLUTSequence", "VOILUTSequence"])
def test_an_empty_table_states_nothing_and_half_of_one_is_refused(shown, path, keyword):
    assert np.array_equal(shown(dicom(DEEP, 12, **{keyword: [Dataset()]})), DEEP >> 4)
    half = table(range(256))
    del half[0].LUTDescriptor
    dicom(RAMP, **{keyword: half}).save_as(path, enforce_file_format=True)
    with pytest.raises(RecapError, match="without its LUTDescriptor"):
        check_image(path)


@pytest.mark.parametrize("implicit", [True, False])
def test_a_file_that_misstates_whether_it_has_types_is_read(path, implicit):
    dataset, files = dicom(DEEP, 12), {}
    for syntax in (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian):
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(path, enforce_file_format=True)
        content = path.read_bytes()
        start = 144 + int.from_bytes(content[140:144], "little")
        files[syntax.is_implicit_VR] = content[:start], content[start:]
    path.write_bytes(files[not implicit][0] + files[implicit][1])
    check_image(path)
    assert np.array_equal(load_image(path), DEEP >> 4)


def test_bits_above_those_stored_are_masked(shown, path):
    marked = DEEP | (np.indices(DEEP.shape)[0] % 2 << 15).astype(np.uint16)
    for dataset in (dicom(marked), compress(dicom(marked), path, uid.JPEG2000Lossless)):
        dataset.update({"BitsStored": 12, "HighBit": 11})
        assert np.array_equal(shown(dataset), DEEP >> 4)


# SLOPE as a High-Throughput JPEG 2000 stream.
HTJ2K = (
    "/0//UQApQAAAAABAAAAAQAAAAAAAAAAAAAAAQAAAAEAAAAAAAAAAAAABDwEB/1AACAACAAAACv9SAAwAAgABAAUEBEAB/1wAEyCIkJCQkJCQ"
    "kJCQkJCQiIiI/2QAFwABT3BlbkpQSCBWZXIgMC4yNi4zLv+QAAoAAAAAAJ8AAf+TwAArAP9//39r22vbAoG0AMAAE4AiEckDAnQAwAAVQJBA"
    "AgkkqnKCdQDAABaIRowYMWLEiBEj58p6enICeADAABboHh4eHh4eHh4eHh4eHh4eHvn/Cnp6enp6enGCfQDAAC64vu/7vu/7vu/7vu/7vu/7"
    "vu/7vu/7vu/7/r/8Cnp6enp6enp6enp6enp6cIJ2Af/Z"
)
SLOPE = np.tile(np.arange(64, dtype=np.uint16) * 64, (64, 1))


def test_high_throughput_jpeg_2000(shown):
    dataset = dicom(SLOPE, 12)
    dataset.PixelData = encapsulate([base64.b64decode(HTJ2K)])
    dataset.file_meta.TransferSyntaxUID = uid.HTJ2KLossless
    assert np.array_equal(shown(dataset), SLOPE >> 4)


@pytest.mark.skipif(not shutil.which("dcmcjpeg"), reason="needs DCMTK, to write the file")
def test_jpeg_of_twelve_bits(path, tmp_path):
    dicom(SLOPE, 12, SOPInstanceUID="1.2.3").save_as(tmp_path / "plain", enforce_file_format=True)
    subprocess.run(["dcmcjpeg", "+ee", "+bt", "+q", "100", tmp_path / "plain", path], check=True)
    assert (dcmread(path).file_meta.TransferSyntaxUID, dcmread(path).BitsStored) == (uid.JPEGExtended12Bit, 12)
    check_image(path)
    assert np.abs(np.asarray(load_image(path), int) - (SLOPE >> 4)).max() <= 4
