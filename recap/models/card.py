"""The model card: what a model was trained on, how it scored, and its limits. It holds no text of any report."""

import html
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError
from recap.core.files import read_json, read_text, write_text
from recap.core.settings.stored import FILM_CHECK_FILE, read_any_settings
from recap.core.studies.observations import FINDINGS
from recap.core.text.readable import NOTICE
from recap.models.training_data import TrainingData

CARD_FILE = "README.md"

_HEADER = "---\nlibrary_name: recap-cxr\npipeline_tag: image-to-text\nlanguage: en\ntags: [chest-x-ray, radiology]\n---"
_FEW_POSITIVES = 50
_FIGURES = {
    "ce_macro_f1": "Clinical macro F1",
    "ce_micro_f1": "Clinical micro F1",
    "bleu_4": "BLEU-4",
    "rouge_l": "ROUGE-L",
    "false_prior_rate": "First visits that invent a prior",
}
_SCORE_LINE = re.compile(
    r"Not scored\. `recap run`.*here\.|A trial on a few studies: do not quote it\.|Not a clean test: .* in training\."
    r"|The references themselves score a clinical macro F1 of [\d.]+"
    r"|On [\d,]+ test studies, with [\d,]+ distinct drafts\.|\| Metric \| Score \| 95% interval \||(\|---)+\|"
    r"|\| Finding \| Precision \| Recall \| Test positives \||Compare only with scores of the same signature: .*|"
    rf"|\| ({'|'.join([*_FIGURES.values(), *FINDINGS])}) (\| [\d.,to ]* )+\|"
)


def _plain(text: object) -> str:
    """As text, in Markdown and in the HTML that a hub makes of it."""
    return re.sub(r"([\\`*_\[\]|])", r"\\\1", html.escape(" ".join(str(text).split()), quote=False))


def _data_lines(data: TrainingData | None) -> list[str]:
    if data is None:
        return ["Not recorded: the model was imported."]
    return [
        f"{data.studies:,} {'SYNTHETIC ' * data.synthetic}studies of {data.patients:,} patients, {data.follow_ups:,} "
        f"of them follow-ups, from a corpus in the format {_plain(data.format)} (hash {data.content_hash}). "
        f"Targets: {_plain(data.sections)}. Labels: {_plain(data.labels)}.",
        *([f"Fine-tuned from the model with hash {data.started_from}; see its card too."] if data.started_from else []),
    ]


def _score_lines(metrics: Mapping[str, Any] | None) -> list[str]:
    if metrics is None:
        return ["Not scored. `recap run` scores the test split and adds the figures here."]
    lines = ["A trial on a few studies: do not quote it.", ""] if metrics.get("trial") else []
    if seen := metrics.get("seen_in_training"):
        lines += [f"Not a clean test: the patients of {seen:,} test studies were in training.", ""]
    lines += [f"On {metrics['studies']:,} test studies, with {metrics['distinct_reports']:,} distinct drafts.", ""]
    lines += ["| Metric | Score | 95% interval |", "|---|---|---|"]
    for key, title in _FIGURES.items():
        if metrics.get(key) is not None:
            interval = " to ".join(f"{bound:.3f}" for bound in (metrics.get("intervals") or {}).get(key) or ())
            lines.append(f"| {title} | {metrics[key]:.3f} | {interval} |")
    if ceiling := metrics.get("ceiling"):
        lines += ["", f"The references themselves score a clinical macro F1 of {ceiling['ce_macro_f1']:.3f}."]
    lines += ["", "| Finding | Precision | Recall | Test positives |", "|---|---|---|---|"]
    for finding, row in metrics["per_finding"].items():
        lines.append(f"| {finding} | {row['precision']:.2f} | {row['recall']:.2f} | {row['support']:,} |")
    return [*lines, "", f"Compare only with scores of the same signature: {_plain(metrics['signature'])}"]


def _limits(model: Path, data: TrainingData | None) -> list[str]:
    limits = [
        "It misses findings and invents others, in fluent words. Sides, sizes and measurements are the least reliable.",
        "It has not been validated clinically. Its scores do not carry over to other sites, devices or patients.",
        "It writes in the language and style of its training reports."
        if (model / "stage1" / FILM_CHECK_FILE).is_file()
        else "It takes any image for a chest radiograph, and writes in the language and style of its training reports.",
        "Its vocabulary and weights can reveal wording of the training reports. Treat it as you treat them.",
    ]
    thresholds = model / "stage1" / "thresholds.json"
    if not_assessed := thresholds.is_file() and read_json(thresholds).get("not_assessed"):
        limits.append(f"Not assessed, and so neither asserted nor denied: {_plain(', '.join(not_assessed))}.")
    if data is None:
        return limits
    if data.synthetic:
        limits.append("It was trained on drawn images and invented reports, and knows nothing of real patients.")
    if not data.knows_follow_ups:
        limits.append("It saw no follow-up in training, so it ignores a prior study.")
    if rare := [f"{finding} ({count})" for finding, count in data.positives.items() if count < _FEW_POSITIVES]:
        limits.append(f"Training had fewer than {_FEW_POSITIVES} cases of: {', '.join(rare)}.")
    return limits


def _card(model: Path, description: str, scores: Sequence[str]) -> list[str]:
    data = TrainingData.load(model)
    sections = [
        [_HEADER],
        [
            "# Chest X-ray report drafts",
            "",
            f"**{NOTICE}**",
            "",
            f"{_plain(description)} Its settings are in settings.json.",
        ],
        ["```", "recap report MODEL chest.dcm", "```"],
        ["## Training data", "", *_data_lines(data)],
        ["## Scores", "", *scores],
        ["## Limits", "", *(f"- {limit}" for limit in _limits(model, data))],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections).split("\n")


def _scores_in(card: Sequence[str]) -> list[str]:
    """The lines that recap wrote under "Scores", without the user's."""
    found: list[str] = []
    for line in card[card.index("## Scores") + 2 :] if "## Scores" in card else ():
        if _SCORE_LINE.fullmatch(line) and (line or (found and found[-1])):
            found.append(line)
            if line.startswith(("Not scored", "Compare only")):
                return found
    return []


def _merged(before: Sequence[str], edited: Sequence[str], after: Sequence[str]) -> list[str]:
    """`edited` with recap's changes from `before` to `after`. A line that the user wrote or changed always stays."""
    blocks = SequenceMatcher(None, before, edited, autojunk=False).get_matching_blocks()
    place = {block.a + step: block.b + step for block in blocks for step in range(block.size)}
    gone, added = set(), dict[int, list[str]]()
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if tag != "equal":
            replaced = [place[line] for line in range(start, end) if line in place]
            preceding = max((place[line] for line in range(start) if line in place), default=-1)
            added.setdefault(min(replaced, default=preceding + 1), []).extend(after[new_start:new_end])
            gone.update(replaced)
    merged = []
    for number in range(len(edited) + 1):
        merged += added.get(number, [])
        merged += [] if number in gone else edited[number : number + 1]
    return merged


def write_card(
    model: Path, description: str, metrics: Mapping[str, Any] | None = None, *, earlier: Path | None = None
) -> None:
    """`description` says what kind of model it is. `metrics` is the content of its run's metrics.json.

    What the user added to the card is kept. `earlier` is the model that this one replaces, whose card has that.
    """
    card, earlier = _card(model, description, _score_lines(metrics)), earlier or model
    if (earlier / CARD_FILE).is_file():
        edited, before = read_text(earlier / CARD_FILE).splitlines(), []
        with suppress(RecapError):  # Without a model beside it, all of the card is the user's.
            before = _card(earlier, read_any_settings(earlier).description, _scores_in(edited))
        card = _merged(before, edited, card)
        if earlier == model and card == edited:
            return
    write_text(model / CARD_FILE, "\n".join(card) + "\n")
