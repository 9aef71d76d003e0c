"""What the page and the API both do: read uploads, draft, and pack the result."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from recap.core.checksums import trained_files
from recap.core.errors import RecapError
from recap.core.files import digest, digest_file
from recap.inference.draft import Draft
from recap.inference.intake.request import Request
from recap.inference.intake.single import read_request
from recap.inference.pipeline import Pipeline
from recap.inference.server.uploads import Upload, on_disk

Result = TypeVar("Result")


@dataclass(frozen=True)
class ModelIdentity:
    """Which model answers. The checksum is of all that its training wrote."""

    name: str
    checksum: str

    @classmethod
    def of(cls, name: str, folder: Path) -> "ModelIdentity":
        return cls(name, digest({part: digest_file(path) for part, path in trained_files(folder).items()}))

    def __str__(self) -> str:
        """In characters that a header can hold."""
        return f"{quote(self.name, errors='replace')}@{self.checksum}"


@dataclass
class Service:
    """The model, and the one thread on which it works."""

    pipeline: Pipeline
    model: ModelIdentity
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
    ) -> tuple[Request, Request]:
        """The checked study, and the part of it that the model reads."""
        if len(reports) > 1:
            raise RecapError("There is more than one prior report. Give the latest.")
        with on_disk(images, prior_images, reports) as (current, earlier, report):
            request = read_request(
                current, prior_images=earlier, prior_report=next(iter(report), None), prior_text=text, force=force
            )
            return request, self.pipeline.as_read(request)

    def draft(self, request: Request, **options: Any) -> Draft:
        return self.pipeline.draft(request, **options)
