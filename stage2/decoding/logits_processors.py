"""What beam search asks for the next token: the network, alone or guided.

Shapes: B unfinished studies, K beams, V vocabulary.
"""

import math
from dataclasses import replace

from torch import Tensor

from recap.core.studies.observations import NO_FINDING, Observation
from stage2.data.cases import Case
from stage2.decoding.kv_cache import BeamCache
from stage2.modeling.network import Context, ReportNetwork

# Guidance only reorders tokens that are at least this likely, against the likeliest. Among the rest its ratio is noise.
_PLAUSIBLE = math.log(0.02)


class Stepper:
    """The network's own distribution, with the cache of the tokens so far."""

    def __init__(self, network: ReportNetwork, context: Context) -> None:
        self.network, self.context = network, context
        keys = context.decoder.current[0].keys
        self.cache = BeamCache(len(keys), keys.device)

    def log_probs(self, last: Tensor, position: int) -> Tensor:
        """[B, K, V], after each beam's `last` token [B, K]."""
        return self.network.step(self.context, last, position, self.cache).log_probs()

    def keep(self, studies: Tensor | None, parents: Tensor) -> None:
        """Go on with these `studies` (None for all), whose next beams continue `parents` [B, K]."""
        if studies is not None:
            self.context = self.context.select(studies)
        self.cache.follow(studies, parents)


class GuidedStepper(Stepper):
    """Favours the tokens that a study's findings make likelier, as in classifier-free guidance (Ho and Salimans, 2022).

    A finding can be worded in many ways and a normal chest in few, so the likeliest report often leaves it out.
    `normal` is the context of the same studies, `without_findings`.
    """

    def __init__(self, network: ReportNetwork, context: Context, normal: Context, strength: float) -> None:
        super().__init__(network, context)
        self.normal, self.strength = Stepper(network, normal), strength

    def log_probs(self, last: Tensor, position: int) -> Tensor:
        own = super().log_probs(last, position)
        gain = own - self.normal.log_probs(last, position)
        plausible = own >= own.amax(dim=-1, keepdim=True) + _PLAUSIBLE
        return (own + self.strength * gain.where(plausible, gain.clamp_max(0))).log_softmax(dim=-1)

    def keep(self, studies: Tensor | None, parents: Tensor) -> None:
        super().keep(studies, parents)
        self.normal.keep(studies, parents)


class BanningStepper(Stepper):
    """`banned` is [B, V]. What is left is not renormalised, so a draft that heads for a banned word pays for it."""

    def __init__(self, inner: Stepper, banned: Tensor) -> None:
        super().__init__(inner.network, inner.context)
        self.inner, self.banned = inner, banned

    def log_probs(self, last: Tensor, position: int) -> Tensor:
        return self.inner.log_probs(last, position).masked_fill_(self.banned[:, None], -math.inf)

    def keep(self, studies: Tensor | None, parents: Tensor) -> None:
        self.inner.keep(studies, parents)
        if studies is not None:
            self.banned = self.banned[studies]


def without_findings(case: Case) -> Case:
    """The case itself if it has none, so that guidance leaves its draft alone."""
    named = [each for each in case.observations if each.finding != NO_FINDING]
    if not any(each.positive for each in named):
        return case
    return replace(case, observations=(*(each for each in named if not each.positive), Observation(NO_FINDING, True)))
