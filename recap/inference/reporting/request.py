"""The options of `recap report`, and the pipeline that they name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from recap.core.files import content_digests, digest
from recap.inference.draft import Draft
from recap.inference.exports import export
from recap.inference.intake.request import Request
from recap.inference.pipeline import Pipeline
from recap.models.hub import locate_model, model_name


@dataclass(frozen=True, kw_only=True)
class ReportRequest:
    """One run of the command. The model is loaded when it is first needed."""

    model: str
    trust_code: bool
    labeller: str | None
    operating_point: str | None
    force: bool
    overwrite: bool
    paths: Sequence[Path]
    prior_image: Path | None
    prior_report: Path | None
    kind: str | None  # None if the user chose no format.
    out: Path | None
    out_is_folder: bool
    observations: Mapping[str, str] | None
    progressions: Sequence[str] | Mapping[str, str] | None
    sides: Mapping[str, str] | None
    sizes: Mapping[str, str] | None
    indication: str | None
    explain: bool

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline.from_pretrained(
            self.model, trust_code=self.trust_code, labeller=self.labeller, operating_point=self.operating_point
        )

    @cached_property
    def fingerprint(self) -> str:
        """Of all that a batch's drafts depend on, but their studies."""
        files = sorted(path for path in locate_model(self.model).rglob("*") if path.suffix in (".json", ".safetensors"))
        options = [self.kind or "json", self.explain, self.labeller, model_name(self.model), version("recap-cxr")]
        return digest([content_digests(files), options, self.operating_point, self.force])

    @property
    def prior_files(self) -> list[Path]:
        return [path for path in (self.prior_image, self.prior_report) if path is not None]

    @property
    def names_one_study(self) -> bool:
        return any((self.prior_files, self.observations, self.progressions, self.sides, self.sizes, self.indication))

    def draft(self, inputs: Request) -> tuple[Draft, Request]:
        """Also the part of the inputs that the model read."""
        read = self.pipeline.as_read(inputs)
        draft = self.pipeline.draft(
            read,
            observations=self.observations,
            progressions=self.progressions,
            sides=self.sides,
            sizes=self.sizes,
            indication=self.indication,
            explain=self.explain,
        )
        return draft, read

    def export(self, kind: str, draft: Draft, inputs: Request) -> dict[str, bytes]:
        return export(kind, draft, inputs, model_name=model_name(self.model))
