"""The files that clients send. They are on disk only while they are read."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from recap.core.errors import RecapError
from recap.inference.exports.wording import plain

MAX_UPLOAD_MEGABYTES = 128
MAX_UPLOAD_BYTES = MAX_UPLOAD_MEGABYTES << 20
MAX_FILES = 16
_NAME_BYTES = 200


@dataclass(frozen=True)
class Upload:
    """A file that a client sent."""

    name: str
    content: bytes

    @cached_property
    def key(self) -> str:
        """Only who has the file can know it, and it is the same after the server's restart."""
        return hashlib.sha256(self.content + plain(self.name).encode()).hexdigest()


Files = defaultdict[str, list[Upload]]
Texts = defaultdict[str, list[str]]


async def read_form(call: Request) -> tuple[Files, Texts]:
    if not call.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise RecapError("Send the files as multipart/form-data. With curl: -F image=@FILE")
    files: Files = defaultdict(list)
    texts: Texts = defaultdict(list)
    try:
        # Without its closing boundary, the parser would drop the last part in silence.
        if not (await call.body())[-16:].rstrip().endswith(b"--"):
            raise ClientDisconnect
        async with call.form(max_files=MAX_FILES) as form:
            for name, value in form.multi_items():
                if isinstance(value, str):
                    texts[name].append(value)
                else:
                    files[name].append(Upload(value.filename or "", await value.read()))
    except ClientDisconnect:
        raise RecapError("The upload is cut short. Send it again.") from None
    except (HTTPException, ValueError) as error:
        raise RecapError(f"The form cannot be read. {getattr(error, 'detail', 'Send it again.')}") from None
    return files, texts


@contextmanager
def on_disk(*groups: Sequence[Upload]) -> Iterator[list[list[Path]]]:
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
