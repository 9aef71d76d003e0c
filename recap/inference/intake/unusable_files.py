"""Files that may hold a radiograph and cannot be used. No other study may take the place of theirs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.images.loading import open_file, starts_as_dicom
from recap.core.studies.timeline import is_before
from recap.dicom.header import Header
from recap.dicom.kinds import Kind
from recap.dicom.patients import Patient
from recap.dicom.studies import DicomStudy

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_IMAGE_SUFFIXES = (".dcm", ".dicom", ".ima", *_PICTURE_SUFFIXES)
# Documents, a viewer's files, and the marks that copying and operating systems leave.
_OTHER_NAME = re.compile(
    r"\..*|_?(?:readme|licen[cs]e|version|lockfile|success|done)|.*\.(?:txt|rtf|md|log|csv|tsv|jsonl?|xml|html?|ya?ml|"
    r"ini|inf|cfg|pdf|docx?|xlsx?|db|lock|done|md5|sha\d+|exe|dll|bat|sh|js|css|ico|chm)",
    re.IGNORECASE,
)
_PREAMBLE_BYTES = 128


def may_be_radiograph(path: Path) -> bool:
    """Of a file that cannot be read as an image. An export also carries reports, indexes and a viewer's files."""
    if path.name.upper() == "DICOMDIR" or path.name.startswith("._"):  # The latter is macOS's note on a file.
        return False
    suffix = path.suffix.lower()
    try:
        with open_file(path) as stream:
            is_dicom, start = starts_as_dicom(stream), stream.read(_PREAMBLE_BYTES)
    except RecapError:  # Empty, or not ours to read.
        is_dicom, start = False, b""
    if is_dicom or suffix in _IMAGE_SUFFIXES:
        return True
    if not any(start):
        return not _OTHER_NAME.fullmatch(path.name)
    is_text = all(byte >= ord(" ") or chr(byte).isspace() for byte in start)
    return not is_text and not any(map(str.isalpha, suffix))  # A PACS names its files by number or by UID.


class UnusableFiles:
    """Where such files lie in each patient's history.

    One that names no patient counts against every patient whose files lie nearest to it.
    """

    def __init__(self, unusable: Iterable[Header], studies: Sequence[DicomStudy]) -> None:
        images = [image for study in studies for image in study.images]
        present = {(image.patient, image.study_uid, image.time[:10]) for image in images if image.study_uid}
        instances = {(image.instance_uid, image.time[:10]) for image in images if image.instance_uid}
        owners: dict[Path, set[str]] = defaultdict(set)
        for image in images:
            for folder in Path(image.path).absolute().parents:
                owners[folder].add(_owner(image))
        self._by_owner: dict[str, list[Header]] = defaultdict(list)
        for file in unusable:
            if file.kind is Kind.NO_IMAGE and not file.study_uid:  # The cut may have gone through the id or the time.
                if (file.instance_uid, file.time[:10]) in instances:
                    continue
                file = replace(file, patient=Patient(), time=file.time[:10])
            if (file.patient, file.study_uid, file.time[:10]) in present:
                continue
            folders = Path(file.path).absolute().parents
            near = {file.patient.id} if file.patient.has_id else next(filter(None, map(owners.get, folders)), set())
            if len(near) > 1 and not file.is_dicom and file.path.lower().endswith(_PICTURE_SUFFIXES):
                continue  # A PNG or JPEG names no patient, and so would have been nobody's prior.
            for owner in near:
                self._by_owner[owner].append(file)

    def after(self, study: Header) -> Header | None:
        """One that is not shown to be earlier than the study."""
        return next((file for file in self._of(study) if not is_before(file.time, study.time)), None)

    def between(self, prior: Header | None, study: Header) -> bool:
        """Without a prior, only a file that is shown to be earlier counts."""
        if prior is None:
            return any(is_before(file.time, study.time) for file in self._of(study))
        return any(
            not (is_before(file.time, prior.time) or is_before(study.time, file.time) or _is_part_of(file, prior))
            for file in self._of(study)
        )

    def _of(self, study: Header) -> Iterator[Header]:
        for file in self._by_owner.get(_owner(study), ()):
            if not (file.patient.difference(study.patient) or _is_part_of(file, study)):
                yield file


def _owner(image: Header) -> str:
    return image.patient.id if image.patient.has_id else image.study_uid or image.path


def _is_part_of(file: Header, study: Header) -> bool:
    return bool(file.study_uid) and (file.study_uid, file.time[:10]) == (study.study_uid, study.time[:10])
