"""Fills the page's template, which escapes every value."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from recap.inference.draft import Draft
from recap.inference.exports.identity import read_identity
from recap.inference.exports.page import pictures
from recap.inference.exports.page.graph_layout import lay_out
from recap.inference.exports.wording import STATUSES, change_name, patient_line
from recap.inference.intake.request import Request

_PACKAGE = "recap.inference.exports.page"
_SHADES = 5  # page.css has a class for each, and for none.


def render_page(draft: Draft, request: Request, model_name: str) -> str:
    explanation = draft.explanation
    assessed = [found for found in draft.observations if found.status != "not_assessed"]
    style = files(_PACKAGE).joinpath("page.css").read_text(encoding="utf-8")
    template = _environment().get_template("page.html")
    return template.render(
        draft=draft,
        request=request,
        model_name=model_name,
        warnings=dict.fromkeys((*request.warnings, *draft.warnings)),
        patient=patient_line(read_identity(request.image.dataset).values),
        by_probability=sorted(assessed, key=lambda found: (found.status != "positive", -found.probability)),
        graph=lay_out(explanation) if explanation and explanation.edges else None,
        heat_maps=pictures.heat_maps(request.image.pixels, explanation.heat_maps) if explanation else {},
        style=style,
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(_PACKAGE, ""), autoescape=True, undefined=StrictUndefined, lstrip_blocks=True
    )
    environment.filters.update(
        radiograph=pictures.radiograph,
        change=change_name,
        status=STATUSES.__getitem__,
        percent="{:.0%}".format,
        shade=lambda share: round(share * _SHADES),
        node=lambda name: name.replace(":Positive", " present").replace(":Negative", " absent"),
    )
    return environment
