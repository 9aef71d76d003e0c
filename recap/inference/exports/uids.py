"""Ids made from content, so that a draft that is exported again is no duplicate in an archive."""

import hashlib
import json
from dataclasses import replace
from uuid import NAMESPACE_OID, UUID, uuid5

from recap.inference.draft import Draft
from recap.inference.exports.identity import read_identity
from recap.inference.intake.request import Request, SourceImage

_DIGITS = 4  # As the exports give probabilities.


def image_id(image: SourceImage, *context: object) -> UUID:
    pixels = hashlib.sha256(image.pixels.tobytes()).hexdigest()
    return _id_of(read_identity(image.dataset).values, image.pixels.size, pixels, *context)


def draft_id(draft: Draft, request: Request, model_name: str) -> UUID:
    """The same for the same images, model name and draft, wherever the files lie."""
    images = (request.image, request.lateral, *(prior.image for prior in request.priors))
    observations = tuple(
        replace(each, probability=round(each.probability, _DIGITS), side_probability=None, size_probability=None)
        for each in draft.observations
    )
    content = replace(draft, observations=observations, explanation=None).as_dict()
    return _id_of([image and image_id(image) for image in images], content, model_name)


def uid_of(identity: UUID, part: str) -> str:
    """In the form that PS3.5, B.2 gives to a UUID."""
    return f"2.25.{uuid5(identity, part).int}"


def _id_of(*content: object) -> UUID:
    return uuid5(NAMESPACE_OID, json.dumps(content, sort_keys=True, default=str))
