"""Which patches raise each finding's probability. This is model attention, and locates nothing for certain.

Shapes: N patches, V encoder width.
"""

import math

import numpy as np
import torch
from torch.nn.functional import logsigmoid, pad

from recap.core.images.pixels import ImageRef, read_pixels
from stage1.heads import StudyFeatures
from stage1.predictor import ObservationPredictor


@torch.enable_grad()
def heat_maps(predictor: ObservationPredictor, image: ImageRef) -> np.ndarray:
    """[14, side, side], each scaled to a peak of 1.

    A patch scores the gradient of log p(o) with respect to its state, times how far that state is from the mean.
    """
    encoder = predictor.encoder
    pixels = torch.from_numpy(read_pixels([image], encoder.image_size))
    features, states = encoder.traced(pixels)
    logits = predictor.heads(StudyFeatures(features, features[:0], [], features[:0], []))
    log_probs = (pad(logsigmoid(logits.detection), (0, 1)) + logsigmoid(logits.classification))[0]
    maps = []
    for log_prob in log_probs:
        (gradient,) = torch.autograd.grad(log_prob, states, retain_graph=True)
        gradient, patches = (encoder.patches_of(each.detach())[0] for each in (gradient, states))  # [N, V]
        maps.append((gradient * (patches - patches.mean(dim=0))).sum(dim=-1).clamp_min(0))
    scores = torch.stack(maps).cpu().double().numpy()
    side = math.isqrt(scores.shape[1])
    return (scores / scores.max(axis=1, keepdims=True).clip(min=1e-300)).reshape(-1, side, side)
