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
from recap.inference.exports.wording import EDITED, STATUSES, change_name, credit, patient_line
from recap.inference.intake.request import Request

_PACKAGE = "recap.inference.exports.page"
_SHADES = 5  # page.css has a class for each, and for none.


def render_page(draft: Draft, request: Request, model_name: str) -> str:
    style = read_asset("page.css")
    template = _environment().get_template("page.html")
    return template.render(
        _explained(draft, request),
        request=request,
        credit=credit(model_name),
        edited=EDITED,
        warnings=dict.fromkeys((*request.warnings, *draft.warnings)),
        patient=patient_line(read_identity(request.image.dataset).values),
        style=style,
        style_hash=policy_hash(style),
    )


def render_explanation(draft: Draft, request: Request) -> str:
    """The words' sources, the subgraph and the heat maps, for a page that has page.css."""
    return _environment().get_template("explanation.html").render(_explained(draft, request))


def read_asset(name: str) -> str:
    return files(_PACKAGE).joinpath(name).read_text(encoding="utf-8")


def policy_hash(inline: str) -> str:
    """By which a Content Security Policy admits this style or script, and no other."""
    return f"sha256-{b64encode(sha256(inline.encode()).digest()).decode()}"


def _explained(draft: Draft, request: Request) -> dict[str, object]:
    explanation = draft.explanation
    assessed = [found for found in draft.observations if found.status != "not_assessed"]
    return {
        "draft": draft,
        "sources": explanation.words if explanation and not draft.edited else (),
        "by_probability": sorted(assessed, key=lambda found: (found.status != "positive", -found.probability)),
        "graph": lay_out(explanation) if explanation and explanation.edges else None,
        "heat_maps": pictures.heat_maps(request.image.pixels, explanation.heat_maps) if explanation else {},
    }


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
