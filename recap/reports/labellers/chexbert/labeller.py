"""Finds CheXbert's files and labels reports with them. Torch loads only when a report is not in the cache."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from recap.core.console import note
from recap.core.errors import RecapError
from recap.core.files import digest_file
from recap.core.studies.observations import Labels
from recap.reports.labellers.chexbert.cache import LabelCache, plain_text

if TYPE_CHECKING:
    from tokenizers import BertWordPieceTokenizer

    from recap.reports.labellers.chexbert.network import Network

_HUB_CHECKPOINT = ("StanfordAIMI/RRG_scorers", "chexbert.pth")
_HUB_VOCABULARY = ("google-bert/bert-base-uncased", "vocab.txt")
_CHECKPOINT_CURE = (
    f"Download {_HUB_CHECKPOINT[1]} from huggingface.co/{_HUB_CHECKPOINT[0]}, and name it as chexbert:PATH"
)
_REPORTS_AT_ONCE = 1024  # What an interruption can lose.


class ChexbertLabeller:
    """`checkpoint` is the file or its folder. Without one, the hub's is fetched."""

    def __init__(self, checkpoint: Path | None = None) -> None:
        if checkpoint is None:
            checkpoint = _from_hub(*_HUB_CHECKPOINT, cure=_CHECKPOINT_CURE)
        elif checkpoint.is_dir():
            checkpoint /= _HUB_CHECKPOINT[1]
        if not checkpoint.is_file():
            raise RecapError(f"The CheXbert checkpoint {checkpoint} does not exist. {_CHECKPOINT_CURE}.")
        self._checkpoint = checkpoint
        self._vocabulary = checkpoint.with_name(_HUB_VOCABULARY[1])
        if not self._vocabulary.is_file():
            self._vocabulary = _from_hub(*_HUB_VOCABULARY, cure=f"Put a copy beside {checkpoint}")

    @cached_property
    def name(self) -> str:
        return f"chexbert-{digest_file(self._checkpoint)}"

    def label(self, reports: Sequence[str]) -> list[Labels]:
        texts = list(map(plain_text, reports))
        labels = self._cache.read(set(texts))
        missing = sorted(set(texts) - labels.keys(), key=lambda text: (len(text), text))
        for start in range(0, len(missing), _REPORTS_AT_ONCE):
            batch = missing[start : start + _REPORTS_AT_ONCE]
            token_ids = [encoding.ids for encoding in self._tokenizer.encode_batch(batch)]
            fresh = dict(zip(batch, self._network.label(token_ids), strict=True))
            self._cache.write(fresh)
            labels.update(fresh)
        return [labels[text] for text in texts]

    @cached_property
    def _cache(self) -> LabelCache:
        return LabelCache(f"{self.name}-{digest_file(self._vocabulary)}")

    @cached_property
    def _network(self) -> "Network":
        from recap.core.training.devices import default_device
        from recap.reports.labellers.chexbert.checkpoint import read_checkpoint
        from recap.reports.labellers.chexbert.network import Network

        return Network(read_checkpoint(self._checkpoint), default_device())

    @cached_property
    def _tokenizer(self) -> "BertWordPieceTokenizer":
        from tokenizers import BertWordPieceTokenizer

        cure = f"Use the {_HUB_VOCABULARY[1]} of {_HUB_VOCABULARY[0]}."
        words = self._vocabulary.read_text(encoding="utf-8-sig", errors="replace").removesuffix("\n").split("\n")
        if len(words) != self._network.vocabulary_size:
            raise RecapError(
                f"{self._vocabulary} has {len(words):,} tokens, but {self._checkpoint} was trained with "
                f"{self._network.vocabulary_size:,}. {cure}"
            )
        if not {"[CLS]", "[SEP]", "[UNK]"}.issubset(words):
            raise RecapError(f"{self._vocabulary} lacks BERT's [CLS], [SEP] or [UNK]. {cure}")
        tokenizer = BertWordPieceTokenizer({word: index for index, word in enumerate(words)}, lowercase=True)
        tokenizer.enable_truncation(self._network.max_tokens)
        return tokenizer


def _from_hub(repository: str, name: str, *, cure: str) -> Path:
    """A copy that was fetched before is used as it is, so labels stay the same and no network is needed."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, name), str):
        return Path(cached)
    note(f"Fetching {name} from huggingface.co/{repository}")
    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # Which classes a failed download raises depends on the hub's HTTP client.
        raise RecapError(f"{name} of {repository} cannot be fetched ({type(error).__name__}). {cure}.") from None
