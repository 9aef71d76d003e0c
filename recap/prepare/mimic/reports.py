"""MIMIC-CXR's reports, which PhysioNet keeps in another project than the JPG images."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from recap.core.console import progress
from recap.core.errors import RecapError
from recap.core.files import decode_text
from recap.prepare.mimic.archives import UnreadableMemberError, open_archive
from recap.prepare.mimic.discovery import folders_around, folders_below, holds_patients
from recap.reports.sections import MAIN_SECTIONS, parse_sections, target_of

MAX_REPORT_BYTES = 100_000
MAX_ARCHIVE_BYTES = 2 << 30  # Unpacked.

_ZIP = "mimic-cxr-reports*.zip"
_NAME = re.compile(r"s(\d+)\.txt", re.IGNORECASE)
_CURE = (
    "They are in the PhysioNet project MIMIC-CXR (physionet.org/content/mimic-cxr), not in MIMIC-CXR-JPG. "
    "Download only mimic-cxr-reports.zip, and name it or its unpacked folder with --reports."
)


@dataclass(frozen=True, slots=True)
class Report:
    """A parsed report, and the text that a model learns from it."""

    target: str = ""
    sections: Mapping[str, str] = field(default_factory=dict)
    fault: tuple[str, str] | None = None  # Why there is no target: an exclusion's reason and detail.


def find_reports(given: Path | None, *near: Path) -> Path:
    """The zip archive or folder of reports: `given`, or else one beside the folders `near`."""
    if given is not None and not given.exists():
        raise RecapError(f"The reports {given} do not exist. {_CURE}")
    if given is not None:
        return (_first_reports(folders_below(given)) if given.is_dir() else None) or given
    for folder in near:
        if found := _first_reports(folders_around(folder)):
            return found
    raise RecapError(f"No reports were found in or beside {near[0]}. {_CURE}")


def _first_reports(folders: Iterable[Path]) -> Path | None:
    for folder in folders:
        if found := min(folder.glob(_ZIP), default=None) or (folder if holds_patients(folder, "s*.txt") else None):
            return found
    return None


def read_reports(
    path: Path, study_ids: Collection[str], wanted: tuple[str, ...], notes: Counter[str]
) -> dict[str, Report]:
    """A target is those of the `wanted` sections that the report has. The parser's coverage goes to `notes`."""
    reports = {}
    with open_archive(path, _NAME, max_member_bytes=MAX_REPORT_BYTES, max_bytes=MAX_ARCHIVE_BYTES) as archive:
        if study_ids and not any(study_id in archive.members for study_id in study_ids):
            raise RecapError(f"{path} holds no report of these studies, such as s{min(study_ids)}.txt. {_CURE}")
        with progress("Reading reports", len(study_ids)) as advance:
            for study_id in study_ids:
                advance()
                try:
                    sections = parse_sections(decode_text(archive.read(study_id)), "mimic")
                except KeyError:
                    reports[study_id] = Report(fault=("report missing", f"s{study_id}.txt"))
                except UnreadableMemberError as error:
                    reports[study_id] = Report(fault=("report unreadable", str(error)))
                else:
                    found = " and ".join(name for name in MAIN_SECTIONS if name in sections)
                    notes[f"reports parsed into {found or 'neither findings nor impression'}"] += 1
                    target = target_of(sections, wanted)
                    fault = None if target else (f"no {' or '.join(wanted)} section", f"s{study_id}.txt")
                    reports[study_id] = Report(target, sections, fault)
    return reports
