"""Random drafts, as candidates for stage2/decoding/mbr.py.

Shapes: B unfinished studies, K samples, V vocabulary.

All studies get the same noise, so a study's samples depend neither on its batch nor on the run.
"""

import math

import torch

from recap.core.settings.schema import GenerationSettings
from recap.core.text.vocabulary import END_ID, START_ID
from stage2.decoding.beam_search import constrain
from stage2.decoding.logits_processors import Stepper

# Epsilon sampling (Hewitt et al., 2022). The tail of a small model is mostly nonsense.
_RAREST = math.log(0.02)
# Where a ban leaves less than this, the sample would have to say something that the model never would.
_DERAILED = math.log(0.2)


@torch.no_grad()
def sample(
    stepper: Stepper, settings: GenerationSettings, *, count: int, seed: int, max_length: int
) -> list[list[list[int]]]:
    """For each study, the ids of those of its `count` samples that no ban derailed."""
    keys = stepper.context.decoder.current[0].keys
    unfinished, device = list(range(len(keys))), keys.device
    samples: list[list[list[int]]] = [[] for _ in unfinished]
    generator = torch.Generator().manual_seed(seed)
    tokens = torch.full((len(unfinished), 1, 1), START_ID, device=device)
    running = torch.ones(len(unfinished), count, dtype=torch.bool, device=device)

    for length in range(1, max_length - 1):  # One that reaches the limit is cut short, and so no candidate.
        log_probs = stepper.log_probs(tokens[..., -1], length - 1)
        constrain(log_probs, tokens, settings.no_repeat_ngram, max_length, compatibility=False)
        likely, words = log_probs.topk(min(log_probs.shape[-1], round(math.exp(-_RAREST))))
        running &= likely.logsumexp(dim=-1) > _DERAILED
        gumbel = -torch.empty(count, log_probs.shape[-1]).exponential_(generator=generator).log().to(device)
        words = words.expand(-1, count, -1)
        noisy = likely + gumbel.take_along_dim(words.transpose(0, 1).flatten(1), dim=1).view(
            count, len(words), -1
        ).transpose(0, 1)
        choice = noisy.masked_fill(likely < likely[..., :1].clamp_max(_RAREST), -math.inf).argmax(dim=-1, keepdim=True)
        words = words.gather(-1, choice)
        parents = torch.arange(count, device=device).clamp_max(tokens.shape[1] - 1).expand(len(tokens), -1)
        tokens = torch.cat([tokens.expand(-1, count, -1), words], dim=-1)

        ended = running & (words[..., 0] == END_ID)
        for row, column in ended.nonzero().tolist():
            samples[unfinished[row]].append(tokens[row, column, 1:].tolist())
        running &= ~ended
        kept = running.any(dim=1).nonzero()[:, 0]
        if not len(kept):
            break
        stepper.keep(kept if len(kept) < len(unfinished) else None, parents[kept])
        tokens, running, unfinished = tokens[kept], running[kept], [unfinished[row] for row in kept.tolist()]
    return samples
