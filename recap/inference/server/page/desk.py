"""What the page asks of the server. Each answer follows from the call and its uploads alone."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from io import BytesIO

from recap.core.errors import RecapError
from recap.core.files import digest
from recap.core.studies.study import View
from recap.inference.draft import Draft
from recap.inference.exports.identity import read_identity
from recap.inference.exports.wording import patient_line, plain
from recap.inference.intake.request import Request
from recap.inference.intake.sources import radiograph_header, read_image, read_report
from recap.inference.server.page.editing import check_length, merged, with_text
from recap.inference.server.page.examples import SYNTHETIC, Example
from recap.inference.server.page.kept_reports import KeptReports
from recap.inference.server.page.session_store import SessionExpiredError, SessionStore
from recap.inference.server.page.work import FinishedWork, Inputs, Role, Work
from recap.inference.server.service import Service
from recap.inference.server.uploads import Upload, on_disk

_DRAFTS_A_STUDY = 32


@dataclass(frozen=True)
class Description:
    """What the page shows of an upload."""

    key: str
    name: str
    patient: str = ""
    acquired: str = ""  # Its view and day.
    synthetic: bool = False
    text: str = ""  # Of a report.


@dataclass(frozen=True)
class HeldFile:
    """An upload, and of an image the PNG that the viewer shows."""

    upload: Upload
    picture: bytes


@dataclass(frozen=True)
class OpenStudy:
    """Inputs as they were read, and their drafts by correction."""

    inputs: Inputs
    whole: Request
    as_read: Request
    synthetic: bool
    drafts: dict[str, Draft] = field(default_factory=dict)


@dataclass(frozen=True)
class Progress:
    """Where a reader's work stands."""

    study: OpenStudy
    first: Draft  # The model's own.
    corrected: Draft
    text: str  # As typed.
    finished: Draft  # With that text.


class Desk:
    """The page's uploads and drafts. `kept` is where Save writes, if anywhere."""

    def __init__(self, service: Service, examples: Sequence[Example] = (), kept: KeptReports | None = None) -> None:
        self.service, self.examples, self.kept = service, examples, kept
        self.files: SessionStore[HeldFile] = SessionStore()
        self.studies: SessionStore[OpenStudy] = SessionStore()
        self._drawn = {upload.content for example in examples for upload in example.files.values()}

    def hold(self, role: Role, upload: Upload) -> Description:
        """A file that cannot be read is refused here, before it replaces anything on the page."""
        picture, description = BytesIO(), Description(upload.key, plain(upload.name))
        with on_disk([upload]) as [[path]]:
            if role == "prior_report":
                check_length(text := read_report(path)[0])
                description = replace(description, text=plain(text))
            else:
                image = read_image(radiograph_header(path))
                image.pixels.save(picture, "PNG", compress_level=1)
                view = "" if image.header.view is View.UNKNOWN else image.header.view
                description = replace(
                    description,
                    patient=patient_line(read_identity(image.dataset).values),
                    acquired=", ".join(filter(None, (view, image.header.time[:10]))),
                    synthetic=upload.content in self._drawn,
                )
        self.files.put(upload.key, HeldFile(upload, picture.getvalue()), len(upload.content) + picture.tell())
        return description

    def forget(self, keys: Collection[str]) -> None:
        self.files.discard(lambda held: held.upload.key in keys)
        self.studies.discard(lambda study: any(key in keys for key in study.inputs.files.values()))

    def evict_expired(self) -> None:
        self.files.evict_expired()
        self.studies.evict_expired()

    def progress(self, work: Work) -> Progress:
        study = self._study(work.inputs)
        first = self._draft(study, {})
        corrected = self._draft(study, work.corrections(self.service.pipeline.capabilities, follow_up=first.follow_up))
        text = corrected.report
        if work.edit is not None:
            check_length(max(work.edit.text, work.edit.base, key=len))
            text = merged(work.edit.base, work.edit.text, corrected.report)
        return Progress(study, first, corrected, text, with_text(corrected, text))

    def finish(self, work: FinishedWork) -> Progress:
        if work.model != str(self.service.model):
            raise RecapError("The server now runs another model, which drafts anew. Check the text, and try again.")
        return self.progress(work)

    def save(self, work: FinishedWork) -> int:
        """Returns the number of studies that the table then holds."""
        if self.kept is None:
            raise RecapError("This server stores nothing. To save reports, start it with --keep FOLDER.")
        progress = self.finish(work)
        if (study := progress.study).synthetic:
            raise RecapError("A synthetic example is not saved, since it would be trained on among real studies.")
        kept = study.whole  # Also what this model cannot read, since the next one may.
        if kept.priors and (image := kept.priors[0].image) and self.service.pipeline.film_fault(image):
            kept = replace(kept, priors=())
        return self.kept.add(kept, progress.finished, str(self.service.model), indication=study.inputs.indication)

    def _study(self, inputs: Inputs) -> OpenStudy:
        uploads = {role: self.files.get(key).upload for role, key in inputs.files.items()}
        with suppress(SessionExpiredError):
            return self.studies.get(digest(inputs.model_dump()))
        if "image" not in uploads:
            raise RecapError("There is no image. Choose the current study's radiograph.")

        def of(*roles: Role) -> list[Upload]:
            return [uploads[role] for role in roles if role in uploads]

        synthetic = uploads["image"].content in self._drawn
        history = of("prior_image"), of("prior_report"), inputs.prior_text
        whole, read = self.service.read(of("image", "lateral"), *history, force=inputs.force or synthetic)
        if synthetic:
            read = replace(read, warnings=(SYNTHETIC, *read.warnings))
        images = (whole.image, whole.lateral, *(prior.image for prior in whole.priors))
        size = sum(image.pixels.width * image.pixels.height * len(image.pixels.mode) for image in images if image)
        self.studies.put(digest(inputs.model_dump()), study := OpenStudy(inputs, whole, read, synthetic), size)
        return study

    def _draft(self, study: OpenStudy, corrections: dict[str, object]) -> Draft:
        key = digest(corrections)
        options = {"indication": study.inputs.indication, "explain": True}
        draft = study.drafts.pop(key, None) or self.service.draft(study.as_read, **corrections, **options)
        study.drafts[key] = draft
        if len(study.drafts) > _DRAFTS_A_STUDY:
            del study.drafts[next(iter(study.drafts))]
        return draft
