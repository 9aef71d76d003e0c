"""Finds CheXbert's files and labels reports with them. Torch loads only when a report is not in the cache."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from recap.core.errors import RecapError
from recap.core.files import digest_file
from recap.core.pretrained import pretrained_file
from recap.core.studies.observations import Labels
from recap.reports.labellers.chexbert.cache import LabelCache, plain_text

if TYPE_CHECKING:
    from tokenizers import BertWordPieceTokenizer

    from recap.reports.labellers.chexbert.model import Chexbert

_HUB_CHECKPOINT = ("StanfordAIMI/RRG_scorers", "chexbert.pth")
_HUB_VOCABULARY = ("google-bert/bert-base-uncased", "vocab.txt")
_CHECKPOINT_CURE = (
    f"Download {_HUB_CHECKPOINT[1]} from huggingface.co/{_HUB_CHECKPOINT[0]}, and name it as chexbert:PATH"
)
_REPORTS_PER_CACHE_WRITE = 1024  # What an interruption can lose.


class ChexbertLabeller:
    """CheXbert as a `Labeller`. `checkpoint` is the file or its folder. Without one, the hub's is fetched."""

    def __init__(self, checkpoint: Path | None = None) -> None:
        if checkpoint is None:
            checkpoint = pretrained_file(*_HUB_CHECKPOINT, cure=_CHECKPOINT_CURE)
        elif checkpoint.is_dir():
            checkpoint /= _HUB_CHECKPOINT[1]
        if not checkpoint.is_file():
            raise RecapError(f"The CheXbert checkpoint {checkpoint} does not exist. {_CHECKPOINT_CURE}.")
        self._checkpoint = checkpoint
        self._vocabulary = checkpoint.with_name(_HUB_VOCABULARY[1])
        if not self._vocabulary.is_file():
            self._vocabulary = pretrained_file(*_HUB_VOCABULARY, cure=f"Put a copy beside {checkpoint}")

    @cached_property
    def name(self) -> str:
        return f"chexbert-{digest_file(self._checkpoint)}"

    def label(self, reports: Sequence[str]) -> list[Labels]:
        texts = list(map(plain_text, reports))
        labels = self._cache.read(set(texts))
        missing = sorted(set(texts) - labels.keys(), key=lambda text: (len(text), text))
        for start in range(0, len(missing), _REPORTS_PER_CACHE_WRITE):
            batch = missing[start : start + _REPORTS_PER_CACHE_WRITE]
            token_ids = [encoding.ids for encoding in self._tokenizer.encode_batch(batch)]
            fresh = dict(zip(batch, self._model.label(token_ids), strict=True))
            self._cache.write(fresh)
            labels.update(fresh)
        return [labels[text] for text in texts]

    @cached_property
    def _cache(self) -> LabelCache:
        return LabelCache(f"{self.name}-{digest_file(self._vocabulary)}")

    @cached_property
    def _model(self) -> "Chexbert":
        from recap.core.training.devices import default_device
        from recap.reports.labellers.chexbert.model import load_chexbert

        return load_chexbert(self._checkpoint, default_device())

    @cached_property
    def _tokenizer(self) -> "BertWordPieceTokenizer":
        from tokenizers import BertWordPieceTokenizer

        cure = f"Use the {_HUB_VOCABULARY[1]} of {_HUB_VOCABULARY[0]}."
        words = self._vocabulary.read_text(encoding="utf-8-sig", errors="replace").removesuffix("\n").split("\n")
        if len(words) != self._model.config.vocab_size:
            raise RecapError(
                f"{self._vocabulary} has {len(words):,} tokens, but {self._checkpoint} was trained with "
                f"{self._model.config.vocab_size:,}. {cure}"
            )
        if not {"[CLS]", "[SEP]", "[UNK]"}.issubset(words):
            raise RecapError(f"{self._vocabulary} lacks BERT's [CLS], [SEP] or [UNK]. {cure}")
        tokenizer = BertWordPieceTokenizer({word: index for index, word in enumerate(words)}, lowercase=True)
        tokenizer.enable_truncation(self._model.config.max_position_embeddings)
        return tokenizer
