"""What the user tells a format's reader."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Literal

from recap.core.errors import RecapError, unknown_name
from recap.core.tabular.dates import DateOrder
from recap.reports.sections import MAIN_SECTIONS

Unit = Literal["study", "image"]


@dataclass(frozen=True, kw_only=True)
class ReaderOptions:
    """The options of `recap prepare`. None leaves the choice to the format."""

    images: Path | None = None
    reports: Path | None = None
    priors: Path | None = None
    scene_graphs: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    sections: tuple[str, ...] | None = None
    unit: Unit | None = None
    date_order: DateOrder | None = None
    keep_columns: tuple[str, ...] = ()  # The builder applies it, whatever the format.
    # These two are not the user's, so no format needs to accept them.
    unpack_to: Path | None = None  # For images that come in an archive; `replace_corpus` moves them into the corpus.
    header_cache: Path | None = None  # Keeps the DICOM headers that have been read, to resume an interrupted run.

    def given(self) -> list[str]:
        """The fields that the user set, and that a format must therefore accept."""
        general = ("keep_columns", "unpack_to", "header_cache")
        return [option.name for option in fields(self) if option.name not in general and getattr(self, option.name)]


def parse_section_names(value: str) -> tuple[str, ...]:
    """The value of `--sections`, such as `findings+impression` or `findings,impression`."""
    names = tuple(dict.fromkeys(re.findall(r"[^\s,+;]+", value.lower())))
    if not names:
        raise RecapError("--sections is empty. Give findings, impression or findings+impression.")
    for name in names:
        if name not in MAIN_SECTIONS:
            raise unknown_name("section", name, MAIN_SECTIONS)
    return names
