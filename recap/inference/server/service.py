"""What the page and the API both do: read uploads, draft, and pack the result."""

import asyncio
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TypeVar
from zipfile import ZIP_DEFLATED, ZipFile

from pydantic import BaseModel

from recap.core.errors import RecapError
from recap.dicom.files import is_dicom, open_dataset
from recap.inference.draft import Draft
from recap.inference.exports import export
from recap.inference.exports.identity import read_identity
from recap.inference.exports.wording import plain
from recap.inference.intake.request import Request
from recap.inference.intake.single import read_request
from recap.inference.pipeline import Pipeline
from recap.inference.server.session_store import SessionStore

MAX_UPLOAD_MEGABYTES = 128
MAX_UPLOAD_BYTES = MAX_UPLOAD_MEGABYTES << 20
MAX_FILES = 16
_NAME_BYTES = 200

Result = TypeVar("Result")


@dataclass(frozen=True)
class Upload:
    """A file that a client sent."""

    name: str
    content: bytes
    began: float  # When the browser started to send it.

    @cached_property
    def identity(self) -> dict[str, str]:
        """A DICOM file's patient and study. Nothing for any other file, or a damaged one, which drafting will name."""
        try:
            with _on_disk([self]) as [[path]]:
                if not is_dicom(path):
                    return {}
                with open_dataset(path) as header:
                    return read_identity(header).values
        except RecapError:
            return {}


class Form(BaseModel):
    """What a tab's boxes hold: the keys of its uploads, and the pasted prior report."""

    images: list[str] = []
    laterals: list[str] = []
    prior_images: list[str] = []
    reports: list[str] = []
    text: str = ""

    @property
    def boxes(self) -> tuple[list[str], ...]:
        return self.images, self.laterals, self.prior_images, self.reports


@dataclass
class OpenStudy:
    """What one browser tab shows."""

    form: Form
    request: Request
    uncorrected: Draft
    draft: Draft


@dataclass
class Service:
    """The model, and the patients' data that open tabs hold."""

    pipeline: Pipeline
    model_name: str
    uploads: SessionStore[Upload] = field(default_factory=SessionStore)
    studies: SessionStore[OpenStudy] = field(default_factory=SessionStore)
    _worker: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "recap-worker"))

    async def run(self, work: Callable[..., Result], *arguments: object) -> Result:
        """All work on images and the model takes its turn on one thread.

        The allocator keeps a heap for each thread, and torch its caches, so a pool would hold a study's peak in each.
        """
        return await asyncio.get_running_loop().run_in_executor(self._worker, work, *arguments)

    def read(
        self,
        images: Sequence[Upload],
        prior_images: Sequence[Upload],
        reports: Sequence[Upload],
        text: str | None,
        *,
        force: bool = False,
    ) -> Request:
        if len(reports) > 1:
            raise RecapError("There is more than one prior report. Give the latest.")
        with _on_disk(images, prior_images, reports) as (current, earlier, report):
            request = read_request(
                current, prior_images=earlier, prior_report=next(iter(report), None), prior_text=text, force=force
            )
        return self.pipeline.as_read(request)

    def draft(
        self,
        request: Request,
        observations: Mapping[str, str] | None = None,
        progressions: Sequence[str] | Mapping[str, str] | None = None,
        *,
        explain: bool = True,
    ) -> Draft:
        return self.pipeline.draft(request, observations=observations, progressions=progressions, explain=explain)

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


@contextmanager
def _on_disk(*groups: Sequence[Upload]) -> Iterator[list[list[Path]]]:
    """The uploads are files only during the block, and other users cannot read them."""
    with TemporaryDirectory(prefix="recap-") as folder:
        try:
            yield [[_write(upload, Path(mkdtemp(dir=folder))) for upload in group] for group in groups]
        except RecapError as error:  # The user knows the files by their own names.
            ours = rf"{re.escape(folder + os.sep)}\w+{re.escape(os.sep)}"
            raise RecapError(re.sub(ours, "", str(error))) from None


def _write(upload: Upload, folder: Path) -> Path:
    """A name is the client's word: only its last part counts."""
    name = re.split(r"[/\\]", plain(upload.name))[-1].encode()[-_NAME_BYTES:].decode(errors="ignore")
    path = folder / (name if name.strip(".") else "upload")
    path.touch(0o600)
    path.write_bytes(upload.content)
    return path
