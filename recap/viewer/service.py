"""What the page and the API both do: read uploads, draft, and pack the result."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from recap.core.errors import RecapError
from recap.draft import Draft
from recap.exports import export
from recap.exports.wording import plain
from recap.intake.drafting import as_read_by, draft_request
from recap.intake.request import Request
from recap.intake.single import read_request
from recap.pipeline import Pipeline
from recap.viewer.shelf import Shelf

MAX_UPLOAD_MEGABYTES = 128
MAX_UPLOAD_BYTES = MAX_UPLOAD_MEGABYTES << 20
MAX_FILES = 16
_NAME_BYTES = 200


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes


@dataclass
class OpenStudy:
    """What one browser tab shows."""

    request: Request
    uncorrected: Draft
    draft: Draft


@dataclass
class Service:
    pipeline: Pipeline
    model_name: str
    uploads: Shelf[Upload] = field(default_factory=Shelf)
    studies: Shelf[OpenStudy] = field(default_factory=Shelf)

    def read(
        self, images: Sequence[Upload], prior_images: Sequence[Upload], reports: Sequence[Upload], text: str | None
    ) -> Request:
        """The uploads are on disk only during this call, in a folder that other users cannot read."""
        if len(reports) > 1:
            raise RecapError("There is more than one prior report. Give the latest.")
        numbers = count()
        with TemporaryDirectory(prefix="recap-") as folder:
            current, earlier, report = (
                [_write(upload, Path(folder, str(next(numbers)))) for upload in group]
                for group in (images, prior_images, reports)
            )
            try:
                request = read_request(
                    current, prior_images=earlier, prior_report=next(iter(report), None), prior_text=text
                )
            except RecapError as error:  # The user knows the files by their own names.
                ours = rf"{re.escape(folder + os.sep)}\d+{re.escape(os.sep)}"
                raise RecapError(re.sub(ours, "", str(error))) from None
        return as_read_by(self.pipeline, request)

    def draft(
        self,
        request: Request,
        observations: Mapping[str, str] | None = None,
        progressions: Sequence[str] | Mapping[str, str] | None = None,
        *,
        explain: bool = True,
    ) -> Draft:
        return draft_request(
            self.pipeline, request, observations=observations, progressions=progressions, explain=explain
        )

    def pack(self, kind: str, draft: Draft, request: Request) -> tuple[str, bytes]:
        """A file's name and content. A document with companions comes as a ZIP archive."""
        files = export(kind, draft, request, model_name=self.model_name)
        if len(files) == 1:
            suffix, content = files.popitem()
            return f"draft{suffix}", content
        packed = BytesIO()
        with ZipFile(packed, "w", ZIP_DEFLATED) as archive:
            for suffix, content in files.items():
                archive.writestr(f"draft{suffix}", content)
        return "draft.zip", packed.getvalue()


def _write(upload: Upload, folder: Path) -> Path:
    """A name is the client's word: only its last part counts."""
    name = re.split(r"[/\\]", plain(upload.name))[-1].encode()[-_NAME_BYTES:].decode(errors="ignore")
    folder.mkdir()
    path = folder / (name if name.strip(".") else "upload")
    path.write_bytes(upload.content)
    return path
