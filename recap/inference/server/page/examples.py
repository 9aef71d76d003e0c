"""The studies that the page offers to those who have no files."""

from dataclasses import dataclass

from recap.inference.server.page.work import Role
from recap.inference.server.uploads import Upload

SYNTHETIC = "This study is a synthetic example: a drawing, and no patient."


@dataclass(frozen=True)
class Example:
    """A synthetic study."""

    title: str
    files: dict[Role, Upload]
    prior_text: str = ""
