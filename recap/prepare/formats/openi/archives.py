"""Tar archives, read once from start to end. A member's name never decides where anything is written."""

import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from recap.core.errors import RecapError

MAX_MEMBERS = 100_000
MAX_MEMBER_BYTES = 256 << 20
MAX_TOTAL_BYTES = 8 << 30


def files_in(archive: Path, suffixes: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
    """The name, without folders, and the content of each plain file that has one of the suffixes."""
    total = 0
    try:
        with tarfile.open(archive) as members:
            for count, member in enumerate(members, 1):
                total += member.size
                if count > MAX_MEMBERS or member.size > MAX_MEMBER_BYTES or total > MAX_TOTAL_BYTES:
                    raise RecapError(
                        f"{archive} is over a limit for archives: {MAX_MEMBERS:,} files, {MAX_MEMBER_BYTES >> 20} MiB "
                        f"a file, {MAX_TOTAL_BYTES >> 30} GiB in all. Unpack it yourself, and name the folder."
                    )
                name = PurePosixPath(member.name.replace("\\", "/")).name
                wanted = member.isfile() and name.lower().endswith(suffixes) and not name.startswith(".")
                if wanted and (stream := members.extractfile(member)):
                    yield name, stream.read()
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        cause = getattr(error, "strerror", None) or "it is cut short, or is a web page saved in its place"
        raise RecapError(f"{archive} cannot be read as a tar archive: {cause}. Download it again.") from None
