"""IU X-Ray as Open-i publishes it: XML reports and PNG or DICOM images, each an archive or a folder."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

from recap.core.console import note
from recap.core.errors import RecapError
from recap.core.studies.corpus import Exclusion
from recap.core.studies.study import StudyImage, View
from recap.core.studies.views import frontal_first, parse_view
from recap.core.tabular.reading import read_table
from recap.prepare.formats.openi.archives import files_in
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record, Source
from recap.prepare.rows import samples_of
from recap.reports.sections import target_of, without_placeholders

ACCEPTS = frozenset({"images", "sections", "unit"})

MAX_XML_BYTES = 1 << 20

_IMAGE_SUFFIXES = (".dcm", ".png")  # The later wins.
_REPORT_PLACES = ("ecgen-radiology", "NLMCXR_reports", "NLMCXR_reports.t*")
_IMAGE_PLACES = ("NLMCXR_png", "NLMCXR_png.t*", "NLMCXR_dcm", "NLMCXR_dcm.t*")


def read(source: Path, options: ReaderOptions) -> Source:
    if not source.exists():
        raise RecapError(f"{source} does not exist. Check the path.")
    reports = _first_in(source, _REPORT_PLACES) or source
    home = source.parent if source.is_file() or source.name in _REPORT_PLACES else source
    images = (options.images or _first_in(home, _IMAGE_PLACES) or home).resolve()
    names = options.sections or ("findings",)
    documents = sorted(_documents(reports))
    if not documents:
        raise RecapError(f"{reports} has no XML reports. Name NLMCXR_reports.tgz, or the folder that holds it.")
    files, views = _image_files(images, options.unpack_to), _views(home)
    entries = sorted((_record(*each, files, views, images, names) for each in documents), key=lambda entry: entry.id)
    return Source(
        format="openi",
        path=reports,
        image_folder=images,
        records=[
            sample
            for entry in entries
            for sample in (samples_of(entry, options.unit) if isinstance(entry, Record) else [entry])
        ],
        sections="+".join(names),
        unit=options.unit or "study",
    )


def _first_in(folder: Path, patterns: tuple[str, ...]) -> Path | None:
    return next((path for pattern in patterns for path in sorted(folder.glob(pattern))), None)


def _documents(reports: Path) -> Iterator[tuple[str, bytes]]:
    """Each is cut just past the limit."""
    if reports.is_file():
        yield from ((name, content[: MAX_XML_BYTES + 1]) for name, content in files_in(reports, (".xml",)))
    for path in reports.rglob("[!.]*.xml"):
        with path.open("rb") as stream:
            yield path.name, stream.read(MAX_XML_BYTES + 1)


def _image_key(name: str) -> str:
    """CXR1_IM-1.png and 1_IM-1.dcm are one image."""
    return name.partition(".")[0].removeprefix("CXR")


def _views(home: Path) -> dict[str, View]:
    """Open-i names none, but Kaggle's table of them may lie beside it."""
    path = _first_in(home, ("indiana_projections.csv",))
    rows = read_table(path, required=("filename", "projection")).rows if path else ()
    return {_image_key(row["filename"]): parse_view(row["projection"]) for row in rows}


def _image_files(images: Path, unpack_to: Path | None) -> dict[str, str]:
    if images.is_file():
        if unpack_to is None:
            raise RecapError(f"{images} is an archive. Unpack it, and name the folder.")
        note(f"Unpacking {images.name} into the corpus.")
        unpack_to.mkdir(parents=True, exist_ok=True)
        for name, content in files_in(images, _IMAGE_SUFFIXES):
            (unpack_to / name).write_bytes(content)
        images = unpack_to.resolve()
    paths = (path for suffix in _IMAGE_SUFFIXES for path in sorted(images.rglob(f"[!.]*{suffix}")))
    return {_image_key(path.name): str(path) for path in paths}


def _record(
    name: str, content: bytes, files: Mapping[str, str], views: Mapping[str, View], images: Path, names: tuple[str, ...]
) -> Record | Exclusion:
    if len(content) > MAX_XML_BYTES:
        return Exclusion(name, f"XML file over {MAX_XML_BYTES >> 20} MiB")
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        return Exclusion(name, "bad XML", str(error))
    study_id = next((element.get("id") for element in root.iter("uId")), None)
    if not study_id:
        return Exclusion(name, "bad XML", "it has no uId")
    texts = {part.get("Label", "").lower(): "".join(part.itertext()).strip() for part in root.iter("AbstractText")}
    sections = without_placeholders({label: text for label, text in texts.items() if text})
    stems = [element.get("id", "") for element in root.iter("parentImage")]
    listed = tuple(
        StudyImage(files.get(key, f"{images}/{Path(stem).name}.png"), views.get(key, View.UNKNOWN))
        for stem, key in zip(stems, map(_image_key, stems), strict=True)
    )
    return Record(
        id=study_id,
        patient_id=study_id,  # The collection has one study a patient.
        origin=name,
        split=None,
        images=frontal_first(listed) if views else listed,
        report=target_of(sections, names),
        sections=sections,
        extra={"MeSH": ";".join(term.text or "" for term in root.iterfind("MeSH/major"))},
    )
