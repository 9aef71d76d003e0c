"""Prior and current radiographs side by side, as the model's loader reads them."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

from recap.core.console import warn
from recap.core.errors import RecapError
from recap.core.files import digest
from recap.core.images.loading import load_image
from recap.core.outputs import Output
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study

MAX_PAIRS = 12

_SIDE, _GAP, _LINE, _IMAGES_A_ROW = 224, 20, 17, 6
_BACKGROUND, _INK = 32, 235


def choose_studies(corpus: Corpus) -> list[Study]:
    """Follow-ups of different patients, or first visits if there are none. Always the same ones."""
    targets = [study for study in corpus.studies if not study.prior_only]
    by_patient = {study.patient_id: study for study in [s for s in targets if s.prior_id] or targets}
    return [by_patient[patient] for patient in sorted(by_patient, key=digest)[:MAX_PAIRS]]


def write_contact_sheet(corpus: Corpus, studies: Sequence[Study], out: Output) -> None:
    out.check()
    cards = [_card(study, corpus.prior_of(study)) for study in studies]
    width, height = cards[0].width + _GAP, cards[0].height + _GAP
    columns = min(len(cards), _IMAGES_A_ROW // (cards[0].width // _SIDE))
    sheet = Image.new("L", (columns * width + _GAP, -(-len(cards) // columns) * height + _GAP), _BACKGROUND)
    for index, card in enumerate(cards):
        sheet.paste(card, (_GAP + index % columns * width, _GAP + index // columns * height))
    with out.file() as scratch:
        sheet.save(scratch, "PNG")


def _card(study: Study, prior: Study | None) -> Image.Image:
    panels = {"prior": prior, "current": study} if prior else {"current": study}
    card = Image.new("L", (len(panels) * (_SIDE + 2), _SIDE + 3 * _LINE + 4), _BACKGROUND)
    heading = [study.split, ", ".join(study.progressions), f"patient {study.patient_id}"]
    _write(card, (0, 0), " | ".join(filter(None, heading)), card.width)
    for index, (role, shown) in enumerate(panels.items()):
        left = index * (_SIDE + 2)
        when = (shown.time or "")[:16].replace("T", " ") if shown.order is None else f"order {shown.order:g}"
        try:
            card.paste(ImageOps.pad(load_image(shown.image).convert("L"), (_SIDE, _SIDE)), (left, _LINE))
        except RecapError as error:
            warn(str(error))
            _write(card, (left, _SIDE // 2), "image cannot be read", _SIDE)
        _write(card, (left, _SIDE + _LINE + 2), " | ".join(filter(None, (role, shown.images[0].view, when))), _SIDE)
        _write(card, (left, _SIDE + 2 * _LINE + 2), shown.id, _SIDE)
    return card


def _write(card: Image.Image, corner: tuple[int, int], text: str, width: int) -> None:
    font, text = ImageFont.load_default(13), " ".join(text.split())[:120]
    while font.getlength(text) > width - 6:
        text = f"{text[:-4]}..."
    ImageDraw.Draw(card).text(corner, text, fill=_INK, font=font)
