"""Writes a report as a RIS exports it: in lines and versions, marked up, and full of names and dates."""

import textwrap
from collections.abc import Iterator, Sequence
from datetime import timedelta

from recap.phantom.archive.orders import OPERATOR, Order

COLUMNS = ("AccessionNumber", "StudyInstanceUID", "PatientID", "status", "line", "report", "split")

_WIDTH = 64
_WRONG_FIRST_READ = "Suspected pneumonia. Marked volume of pleural fluid at both bases."
# Each is filled with a history, the findings and an impression. Other findings stand in the history.
_LAYOUTS = (
    "CLINICAL HISTORY: {history}\n\nFINDINGS:\n{findings}\n\nIMPRESSION: {impression}",
    "Clinical details: {history}\nFindings: {findings}\nConclusion: {impression}",
    "{findings}",
    "Indication: {history} findings: {findings} Impression: {impression}",
    "History: {history}\n\n{findings}\n\nOpinion\n{impression}",
)


def report_rows(
    order: Order, findings: str, *, accessions: Sequence[str], status: str | None = None
) -> list[list[str]]:
    """Every reading of them that a hospital would accept gives `findings` back. `status` makes a single version."""
    number, rows = order.number, []
    cell = "; ".join(accessions)
    if len(accessions) == 1 and number % 9 == 4:
        keys = [("", order.study_uid)]
    else:  # The accessions of one report share a cell, or each repeats its rows.
        keys = [(accession, "") for accession in accessions] if number % 2 else [(cell, "")]
    for own_status, text in [(status, _layout(order, findings))] if status else _versions(order, findings):
        for key in keys:
            lines = enumerate(_encode(text, number), 1)
            rows += [[*key, order.patient_id, own_status, str(line), text, order.split] for line, text in lines]
    return rows[::-1] if number % 4 == 1 else rows


def _versions(order: Order, findings: str) -> Iterator[tuple[str, str]]:
    words = ("Preliminary", "Final", "Addendum", "Corrected")
    preliminary, final, addendum, corrected = words if order.number % 2 else ("P", "F", "A", "C")
    if order.number % 7 in (1, 2):
        yield preliminary, _layout(order, _WRONG_FIRST_READ)
    first, _, rest = findings.partition(". ")
    if order.number % 7 in (2, 3) and rest:
        yield final, _layout(order, f"{first}.")
        yield addendum, f"{rest} {_notification(order)}\n{_signature(order)}"
    elif order.number % 7 == 4:
        yield final, _layout(order, _WRONG_FIRST_READ)
        yield corrected, _layout(order, findings)
    else:
        yield final, _layout(order, findings)


def _layout(order: Order, findings: str) -> str:
    name = f"{order.given_name} {order.family_name}"
    asides = (
        _notification(order),
        f"Patient: {name}, MRN {order.patient_id}, DOB {order.born:%d/%m/%Y}.",
        f"Radiographer {OPERATOR}.",
        f"{name}, {order.accession}.",
    )
    aside, signature = asides[order.number % len(asides)], _signature(order)
    layout = _LAYOUTS[order.number % len(_LAYOUTS)]
    history = f"{'Mrs' if order.sex == 'F' else 'Mr'} {order.family_name}, cough & fever since {order.time:%B %Y}."
    body = layout.format(history=f"{history} Pneumonia?", findings=f"{findings} {aside}", impression="As above.")
    return f"{body}\n{signature}"


def _notification(order: Order) -> str:
    return f"Findings were discussed with Dr. {order.referrer} by telephone at {order.time:%H:%M on %d %B %Y}."


def _signature(order: Order) -> str:
    signed = order.time + timedelta(hours=3)
    return (
        f"Electronically signed by {order.radiologist}, MD on {signed:%m/%d/%Y %I:%M %p}",
        f"Reported by: {order.radiologist.upper()}\nConsultant Radiologist",
        f"{order.radiologist}, FRCR",
    )[order.number % 3]


def _encode(text: str, number: int) -> list[str]:
    """The cells of one version: a row a line, or one row of plain text, HL7, RTF or RTF within HL7."""
    form = number % 11
    if form < 5:
        wrap = textwrap.TextWrapper(_WIDTH, break_on_hyphens=False).wrap
        return [line for paragraph in text.split("\n") for line in wrap(paragraph) or [""]]
    if form < 7:
        return [text]
    if form < 9:
        return [_as_hl7(text).replace("\n", "\\.br\\" if form == 7 else "~")]
    body = "".join(each if each.isascii() else f"\\'{each.encode('cp1252').hex()}" for each in text)
    rtf = r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0\fswiss Arial;}}\f0\fs20 " + body.replace("\n", r"\par ") + r"\par}"
    return [rtf if form == 9 else _as_hl7(rtf)]


def _as_hl7(text: str) -> str:
    return text.replace("\\", "\\E\\").replace("&", "\\T\\")
