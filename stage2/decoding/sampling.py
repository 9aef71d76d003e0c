"""Epsilon sampling (Hewitt et al., 2022): random drafts, as candidates for MBR decoding.

Shapes: B unfinished studies, K samples, V vocabulary.

All studies get the same noise, so a study's samples depend neither on its batch nor on the run.
"""

import math

import torch

from recap.core.text.vocabulary import END_ID
from recap.core.training.devices import as_index, read_rows, to_device
from stage2.decoding.kv_cache import CachedDecoder
from stage2.decoding.logits_processors import LogitsProcessor

# No rarer token is drawn: the tail of a small model is mostly nonsense.
_LOG_EPSILON = math.log(0.02)
# Where a ban leaves less than this, the sample would have to say something that the model never would.
_DERAILED = math.log(0.2)


@torch.no_grad()
def sample(
    decoder: CachedDecoder, processors: LogitsProcessor, *, count: int, seed: int, max_length: int
) -> list[list[list[int]]]:
    """For each study, the ids of those of its `count` samples that no ban derailed."""
    tokens = decoder.start_tokens
    unfinished, device = list(range(len(tokens))), tokens.device
    samples: list[list[list[int]]] = [[] for _ in unfinished]
    owners, ended_ids = [], []
    rng = torch.Generator().manual_seed(seed)
    running = torch.ones(len(unfinished), count, dtype=torch.bool, device=device)

    for _ in range(max_length - 2):  # One that reaches the limit is cut short, and so no candidate.
        log_probs = processors(tokens, decoder.step(tokens))
        likely, words = log_probs.topk(min(log_probs.shape[-1], round(math.exp(-_LOG_EPSILON))))
        running &= likely.logsumexp(dim=-1) > _DERAILED
        gumbel = to_device(-torch.empty(count, log_probs.shape[-1]).exponential_(generator=rng).log(), device)
        words = words.expand(-1, count, -1)
        noisy = likely + gumbel.expand(len(words), -1, -1).gather(-1, words)  # The Gumbel-max trick.
        choice = noisy.masked_fill(likely < likely[..., :1].clamp_max(_LOG_EPSILON), -math.inf).argmax(
            dim=-1, keepdim=True
        )
        words = words.gather(-1, choice)
        parents = torch.arange(count, device=device).clamp_max(tokens.shape[1] - 1).expand(len(tokens), -1)
        tokens = torch.cat([tokens.expand(-1, count, -1), words], dim=-1)

        ended = running & (words[..., 0] == END_ID)
        running &= ~ended
        has_ended, is_running = torch.stack([ended, running]).cpu()  # The step's one wait for the device.
        for row, column in has_ended.nonzero().tolist():
            owners.append(unfinished[row])
            ended_ids.append(tokens[row, column, 1:])
        if not (kept := is_running.any(dim=1).nonzero()[:, 0].tolist()):
            break
        if shrinks := len(kept) < len(unfinished):
            index = as_index(kept, device)
            tokens, running, parents = tokens[index], running[index], parents[index]
            unfinished = [unfinished[row] for row in kept]
        for stateful in (decoder, processors):
            stateful.reorder(kept if shrinks else None, parents)
    for study, ids in zip(owners, read_rows(ended_ids), strict=True):
        samples[study].append(ids)
    return samples
