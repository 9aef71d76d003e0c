"""A draft as an HTTP answer: one file that is named after its study."""

import json
import re
from dataclasses import asdict
from io import BytesIO
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile

from starlette.responses import Response

from recap.inference.draft import Draft
from recap.inference.exports import export
from recap.inference.exports.identity import read_identity
from recap.inference.exports.wording import credit
from recap.inference.intake.request import Request, SourceImage
from recap.inference.server.service import ModelIdentity

MEDIA_TYPES = {
    ".json": "application/json",
    ".txt": "text/plain",
    ".html": "text/html",
    ".dcm": "application/dicom",
    ".fhir.json": "application/fhir+json",
    ".zip": "application/zip",
}
_LONGEST_NAME = 60


def download(kind: str, draft: Draft, request: Request, model: ModelIdentity) -> Response:
    """A document with companions comes as a ZIP archive."""
    name, files = study_name(request.image), export(kind, draft, request, model_name=model.name)
    (suffix, content), *companions = files.items()
    if kind == "json":  # The other formats name their model by themselves.
        content = f"{json.dumps(json.loads(content) | {'model': asdict(model)}, indent=1)}\n".encode()
    elif kind == "text":
        content += f"{credit(str(model))}\n".encode()
    elif companions:
        with ZipFile(packed := BytesIO(), "w", ZIP_DEFLATED) as archive:
            for ending, member in files.items():
                archive.writestr(name + ending, member)
        suffix, content = ".zip", packed.getvalue()
    in_ascii = name.encode("ascii", "replace").decode().replace("?", "-")
    disposition = f"attachment; filename=\"{in_ascii}{suffix}\"; filename*=UTF-8''{quote(name)}{suffix}"
    return Response(content, media_type=MEDIA_TYPES[suffix], headers={"Content-Disposition": disposition})


def study_name(image: SourceImage) -> str:
    """By the header's patient id, day and accession number, or else by the file. It never is the image's own name."""
    header = read_identity(image.dataset).values
    parts = [header[keyword] for keyword in ("PatientID", "StudyDate", "AccessionNumber")]
    stem = re.sub(r"\.[A-Za-z]+$", "", image.path.name)  # A file may be named by its UID.
    name = "-".join(re.findall(r"\w+", " ".join(parts if parts[0] or parts[2] else [stem])))
    return f"{name[-_LONGEST_NAME:]}-draft".lstrip("-")
