"""RECAP (Hou et al., 2023) as a `ReportModel`: both stages, and the folder that holds all that inference needs."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import repeat
from pathlib import Path

import torch
from torch import nn

from graph_builder.graph import ProgressionGraph
from recap.core.settings.schema import Settings
from recap.core.settings.stored import find_model, read_model_settings, write_model_settings
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.core.text.vocabulary import Vocabulary
from recap.core.training.devices import autocast, default_device, device_of
from recap.core.training.weights import load_weights, read_tensors, write_tensors
from recap.models.consistency import decoding_constraint, mismatches, remove_contradictions, unmet_warnings
from recap.models.report_model import Attribution, Capabilities, GenerationOutput, PriorPart, ReportModel
from recap.models.training_data import TrainingData, unseen_findings
from stage1.encoder import VisionEncoder
from stage1.heat_maps import heat_maps
from stage1.image_sources import CachedImages, ImageSource, LiveImages, PrecomputedImages, image_paths
from stage1.predictor import ObservationPredictor, Views
from stage2.attribution import token_sources
from stage2.data.cases import Case
from stage2.data.evidence import positive_findings, reported_before, with_evidence
from stage2.decoding.corrections import Corrections
from stage2.decoding.grounding import differing_findings, revised
from stage2.generator import ReportGenerator

_GUIDANCE_SCALES = (0.5, 1.0, 2.0)  # Tried in turn, while a draft does not follow its corrections.
_GUIDED_SAMPLES = 16
_GROUNDING_FILE = "stage2/grounding.safetensors"


class RecapModel(ReportModel):
    """Stage 1 (`predictor`, unless an ablation drops it) decides the observations; Stage 2 (`generator`) decodes."""

    settings: Settings

    def __init__(
        self, predictor: ObservationPredictor | None, generator: ReportGenerator, data: TrainingData | None = None
    ) -> None:
        self.predictor, self.generator, self.settings, self.data = predictor, generator, generator.settings, data
        self.needs_prior_labels = self.settings.ablation.uses_graph or self.settings.is_grounded

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            views=self.settings.encoder.views if self.data is None or self.data.reads_lateral else 1,
            priors=0 if self.why_ignored("study") else self.settings.history.priors,
            partial_history=self.settings.history.partial_dropout > 0,
            observations=self.predictor is not None,
            finding_progressions=self.generator.network.change_embedding is not None,
            details=self.is_grounded,
            indication=self.settings.stage2.reads_indication,
        )

    @property
    def is_grounded(self) -> bool:
        return self.generator.ngrams is not None

    def why_ignored(self, part: PriorPart) -> str | None:
        if not self.settings.ablation.uses_prior:
            return f"was trained with ablation={self.settings.ablation}"
        if self.data is not None and not self.data.knows_follow_ups:  # Its weights for the prior are still random.
            return "was trained on no follow-ups"
        return None

    def prior_report_length(self, report: str) -> tuple[int, int]:
        return len(self.generator.vocabulary.tokenize(report)), self.settings.max_length - 2

    def knows_words_of(self, report: str) -> bool:
        """Another language, or a file's name in place of its text, would pass for a report without findings."""
        words = [token for token in self.generator.vocabulary.tokenize(report) if token != "."]
        return 2 * sum(word in self.generator.vocabulary for word in words) > len(words)

    def cached_images(self, corpus: Corpus, studies: Sequence[Study], cache: Path) -> CachedImages | None:
        if self.settings.stage2_tunes_encoder:
            return None
        paths = image_paths(corpus, studies, self.settings)
        return CachedImages(self.generator.encoder, paths, folder=cache, precision=self.settings.precision)

    def autocast(self) -> AbstractContextManager[object]:
        return autocast(self.settings.precision, device_of(self.generator))

    @property
    def has_one_encoder(self) -> bool:
        return self.predictor is None or self.predictor.encoder is self.generator.encoder

    def assess(self, cases: Sequence[Case], images: ImageSource | None) -> tuple[list[GenerationOutput], ImageSource]:
        """Stage 1's part, with no text yet, and the features that Stage 2 needs."""
        able = self.capabilities
        cases = [self.generator.inputs.visible(case.limited_to(priors=able.priors, views=able.views)) for case in cases]
        needed = [*(case.image for case in cases), *(case.lateral for case in cases)]
        needed += [prior.image for case in cases for prior in case.priors]
        features = PrecomputedImages(
            images or LiveImages(self.generator.encoder), [each for each in needed if each is not None]
        )
        if self.predictor is None:
            return [
                GenerationOutput("", None, replace(case, not_assessed=unseen_findings(self.data))) for case in cases
            ], features
        own = features if self.has_one_encoder else LiveImages(self.predictor.encoder)
        assessments = self.predictor.assess(own, [case.views for case in cases])
        cases = [case.assessed(found) for case, found in zip(cases, assessments, strict=True)]
        if self.is_grounded:
            earlier = [self._findings_before(case, own) for case in cases]
            cases = list(map(with_evidence, cases, assessments, repeat(self.settings.generation), earlier))
        return [GenerationOutput("", found, case) for case, found in zip(cases, assessments, strict=True)], features

    def _findings_before(self, case: Case, images: ImageSource) -> set[str] | None:
        """Those of the prior report or, without one, those that Stage 1 sees in the prior image."""
        if self.predictor is None or case.views.prior is None or reported_before(case) is not None:
            return reported_before(case)
        (seen,) = self.predictor.assess(images, [Views(case.views.prior)])
        return positive_findings(case.assessed(seen))

    @torch.inference_mode()
    def draft(self, cases: Sequence[Case], images: ImageSource | None = None) -> list[GenerationOutput]:
        with self.autocast():
            return self._written(*self.assess(cases, images))

    def _written(self, assessed: Sequence[GenerationOutput], features: ImageSource) -> list[GenerationOutput]:
        cases = [each.case for each in assessed]
        written = zip(assessed, self.generator.write(cases, features), self._impressions(cases, features), strict=True)
        return [replace(each, text=text, impression=impression) for each, text, impression in written]

    def _impressions(self, cases: Sequence[Case], features: ImageSource) -> Sequence[str | None]:
        if not self.settings.stage2.writes_impression:
            return [None] * len(cases)
        return self.generator.write([replace(case, section="impression") for case in cases], features)

    @torch.inference_mode()
    def _revise(self, case: Case, corrections: Corrections, images: ImageSource | None) -> GenerationOutput:
        """A grounded model's draft, in which only the sentences of the corrected findings are written again."""
        with self.autocast():
            (assessed,), features = self.assess([case], images)
            assert self.predictor is not None and assessed.assessment is not None
            own = features if self.has_one_encoder else LiveImages(self.predictor.encoder)
            before, case = self._findings_before(assessed.case, own), corrections.apply(assessed.case)
            case = corrections.apply_details(with_evidence(case, assessed.assessment, self.settings.generation, before))
            (first,), (fresh,) = (self._written([each], features) for each in (assessed, replace(assessed, case=case)))
        findings = differing_findings(first.case, case) | corrections.observations.keys()
        impression = fresh.impression and revised(
            first.impression or "", fresh.impression, replace(case, section="impression"), findings
        )
        return replace(
            fresh, text=revised(first.text, fresh.text, case, findings), impression=impression or fresh.impression
        )

    @torch.inference_mode()
    def redraft(self, case: Case, corrections: Corrections, images: ImageSource | None = None) -> GenerationOutput:
        """With the user's `corrections`. While no draft follows them, classifier-free guidance is raised."""
        with self.autocast():
            (assessed,), features = self.assess([case], images)
            case = corrections.apply(assessed.case)
            opposite = corrections.reversed().apply(case)
            drafts = self.generator.write([case], features)
            for strength in _GUIDANCE_SCALES:
                if all(map(corrections.unmet, drafts)):
                    (found,) = self.generator.candidates(
                        [case], features, samples=_GUIDED_SAMPLES, opposites=[opposite], strength=strength
                    )
                    drafts += self.generator.best_first(case, found)
            text = min(drafts, key=lambda draft: len(corrections.unmet(draft)))
            return GenerationOutput(text, assessed.assessment, case, self._impressions([case], features)[0])

    def draft_consistent(
        self, case: Case, corrections: Corrections, images: ImageSource | None = None
    ) -> tuple[GenerationOutput, list[str]]:
        """A text that disagrees is decoded again, held to the observations as it would be to a user's corrections."""
        if self.is_grounded:  # Its drafts agree by construction.
            output = self._revise(case, corrections, images) if corrections else self.draft([case], images)[0]
            return output, unmet_warnings(output, corrections)
        output = self.redraft(case, corrections, images) if corrections else self.draft([case], images)[0]
        return self._held_to_observations(output, case, corrections)

    def _held_to_observations(
        self, output: GenerationOutput, case: Case, corrections: Corrections
    ) -> tuple[GenerationOutput, list[str]]:
        if output.assessment is None:
            return output, []

        def faults(each: GenerationOutput) -> tuple[int, bool, int]:
            return len(corrections.unmet(each.text)), not each.text, len(mismatches(each))

        if (constraint := decoding_constraint(output, corrections)) is not None:
            # Redrafting costs ten drafts, and is in vain where even the strongest guidance mends nothing.
            probe = self._most_guided(output, constraint)
            if mismatches(probe) != mismatches(output):
                output = min(output, self.redraft(case, constraint), probe, key=faults)
        return remove_contradictions(output, corrections)

    def _most_guided(self, output: GenerationOutput, constraint: Corrections) -> GenerationOutput:
        images, opposite = LiveImages(self.generator.encoder), constraint.reversed().apply(output.case)
        with self.autocast():
            ((text,),) = self.generator.candidates(
                [output.case], images, samples=0, opposites=[opposite], strength=_GUIDANCE_SCALES[-1]
            )
        return replace(output, text=text)

    def explain(self, output: GenerationOutput) -> Attribution:
        with self.autocast():
            tokens = token_sources(self.generator, output.case, output.text, LiveImages(self.generator.encoder))
        subgraph = self.generator.inputs.subgraph_of(output.case)
        maps = None if self.predictor is None else heat_maps(self.predictor, output.case.image)
        return Attribution(tokens, subgraph.edges if subgraph else (), maps)

    def draft_many(self, cases: Sequence[Case]) -> list[tuple[GenerationOutput, list[str]]]:
        if self.is_grounded:
            return [(output, unmet_warnings(output, Corrections())) for output in self.draft(cases)]
        return [self._held_to_observations(*pair, Corrections()) for pair in zip(self.draft(cases), cases, strict=True)]

    def parameter_count(self) -> int:
        stages = nn.ModuleList(stage for stage in (self.predictor, self.generator) if stage is not None)
        return sum(parameter.numel() for parameter in stages.parameters())

    def save(self, folder: Path) -> None:
        write_model_settings(folder, self.settings)
        if self.data is not None:
            self.data.save(folder)
        self.generator.vocabulary.save(folder / "vocabulary.json")
        if self.generator.graph is not None:
            self.generator.graph.save(folder / "graph.json")
        if self.predictor is not None:
            self.predictor.save(folder / "stage1")
        if self.predictor is None or not self.has_one_encoder:
            self.generator.encoder.save(folder / "stage2" / "encoder")
        write_tensors(folder / "stage2" / "network.safetensors", self.generator.network.state_dict())
        if self.generator.ngrams is not None:
            gain = torch.tensor(self.generator.length_gain, dtype=torch.float64)
            write_tensors(folder / _GROUNDING_FILE, {"ngrams": self.generator.ngrams.int(), "length_gain": gain})

    @classmethod
    def load(cls, folder: Path, settings: Settings | None = None) -> "RecapModel":
        """From a folder that is trusted and verified, as `recap.models.registry.load_model` ensures."""
        folder = find_model(folder)
        settings = settings or read_model_settings(folder)
        ablation, device, data = settings.ablation, default_device(), TrainingData.load(folder)
        vocabulary = Vocabulary.load(folder / "vocabulary.json")
        graph = ProgressionGraph.load(folder / "graph.json") if ablation.uses_graph else None
        predictor = None
        if ablation.uses_observations:
            predictor = ObservationPredictor.load(folder / "stage1", settings).to(device)
            predictor.choose_operating_point(settings)
            # The first release's fixed thresholds do not show what was never seen.
            predictor.leave_unassessed(unseen_findings(data))
        if predictor is not None and not settings.stage2_tunes_encoder:
            encoder = predictor.encoder
        else:
            encoder = VisionEncoder.load(folder / "stage2" / "encoder", settings.fitted_encoder)
        generator = ReportGenerator(encoder, vocabulary, graph, settings)
        load_weights(generator.network, folder / "stage2" / "network.safetensors")
        if (folder / _GROUNDING_FILE).is_file():
            tensors, _ = read_tensors(folder / _GROUNDING_FILE)
            generator.ngrams, generator.length_gain = tensors["ngrams"].long(), tensors["length_gain"].item()
        return cls(predictor, generator.to(device).eval(), data)
