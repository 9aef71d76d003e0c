"""The Gradio page: one patient's uploads and corrections on the left, the draft on the right."""

import json
from collections.abc import Callable
from typing import Any
from uuid import uuid4

import gradio as gr

from recap.core.errors import RecapError
from recap.core.text.readable import NOTICE
from recap.inference.server import actions, scripts
from recap.inference.server.service import MAX_UPLOAD_MEGABYTES, Form, Service
from recap.inference.server.session_store import SessionExpiredError

_CHANGES = ["better", "worse", "stable"]
_WELCOME = actions.message_view(f"Upload a chest radiograph, then its prior study if there is one. {NOTICE}", "status")
_READY = actions.message_view("Add this patient's prior study if there is one, and press Draft.", "status")
_SESSIONS = 64  # Gradio remembers the last inputs of this many tabs.

Updates = dict[Any, Any]


class Page:
    """The Gradio blocks and their events. The browser keeps its boxes to one patient, and sends them as a form."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._per_finding = service.pipeline.capabilities.finding_progressions
        with gr.Blocks(title="recap", analytics_enabled=False, fill_width=True) as self.blocks:
            with gr.Row(elem_id="page"):
                with gr.Column(scale=0, min_width=330, elem_id="controls"):
                    self._add_uploads()
                    self._add_corrections()
                self._view = gr.HTML(_WELCOME, elem_id="view", apply_default_css=False, js_on_load=None)
            self._add_events()
        self.blocks.state_session_capacity = _SESSIONS

    def _add_uploads(self) -> None:
        limit = f"PNG, JPEG or DICOM, up to {MAX_UPLOAD_MEGABYTES} MB. Nothing leaves this machine."
        gr.HTML(f"<h1>recap</h1><p>{limit}</p>", elem_id="title", apply_default_css=False)
        image = gr.File(label="Current image", file_count="multiple", elem_id="image")
        with gr.Column(elem_id="of-image"):
            two_views = self._service.pipeline.capabilities.views > 1
            self._boxes = [
                image,
                gr.File(label="Its lateral view", file_count="multiple", elem_id="lateral", visible=two_views),
                gr.File(label="Prior image", file_count="multiple", elem_id="prior-image"),
                gr.File(label="Prior report, text or DICOM SR", file_count="multiple", elem_id="prior-report"),
            ]
            self._text = gr.Textbox(label="Or paste the prior report", lines=2, max_lines=2)
            self._button = gr.Button("Draft", variant="primary")
        self._form = gr.Textbox(Form().model_dump_json(), visible=False)
        self._answer = gr.Textbox("{}", visible=False)

    def _add_corrections(self) -> None:
        with gr.Column(elem_id="corrections"):
            self._present = gr.CheckboxGroup(actions.TOGGLED, label="Findings present: toggle to redraft")
            self._changes = gr.CheckboxGroup(_CHANGES, label="Since the prior")
            with gr.Accordion("Each finding since the prior", open=False, visible=False) as self._accordion:
                self._own = [gr.Radio(["none", *_CHANGES], label=finding) for finding in actions.TOGGLED]

    def _add_events(self) -> None:
        given: list[Any] = [*self._boxes, self._text]
        changes, form = [each.change for each in given], [*given, self._form]
        gr.on(changes, None, form, [*form, self._view], js=scripts.KEEP_ONE_PATIENT)
        self._answer.change(None, [self._answer, self._form], self._view, js=scripts.SHOW_IF_CURRENT)

        controls: list[Any] = [self._present, self._changes, *self._own]
        self._on([self._form.change], self._show, show_progress="hidden")
        self._on([self._button.click], self._draft, outputs=[self._accordion, *controls], show_progress_on=self._view)
        self._on([control.input for control in controls], self._redraft, controls, show_progress_on=self._view)
        self.blocks.unload(self._end_session)

    def _on(
        self, triggers: list[Any], action: Callable[..., Updates], inputs: Any = (), outputs: Any = (), **options: Any
    ) -> None:
        async def answer(tab: gr.Request, form: str, *values: Any) -> Updates:
            return await self._service.run(self._act, action, str(tab.session_hash), form, *values)

        # One queue for all events keeps a tab's answers in the order of its clicks.
        options |= {"api_visibility": "private", "trigger_mode": "always_last", "concurrency_id": "page"}
        gr.on(triggers, answer, [self._form, *inputs], [self._answer, *outputs], **options)

    def _act(self, action: Callable[..., Updates], tab: str, asked: str, *values: Any) -> Updates:
        form, patient = Form.model_validate_json(asked), ""
        try:
            patient = actions.patient_view(self._service, form)
            updates = action(tab, form, *values)
        except RecapError as error:
            updates = {self._view: actions.message_view(str(error))}
        key = self._study_key(tab, form)
        style = "correctable" if key and self._service.studies.get(key).draft.observations else ""
        view = f'<div class="{style}">{patient}{updates.pop(self._view)}</div>'
        # The browser notices only an answer that differs from the last.
        return updates | {self._answer: json.dumps({"asked": asked, "view": view, "id": uuid4().hex})}

    def _study_key(self, tab: str, form: Form) -> str | None:
        return next((key for key, study in self._service.studies.owned_by(tab).items() if study.form == form), None)

    def _show(self, tab: str, form: Form) -> Updates:
        """Deletes what the boxes no longer hold, and a draft of that."""
        key = self._study_key(tab, form)
        self._service.uploads.keep_only(tab, [upload for box in form.boxes for upload in box])
        self._service.studies.keep_only(tab, [key] if key else [])
        return {self._view: actions.draft_view(key) if key else _READY if form.images else _WELCOME}

    def _draft(self, tab: str, form: Form) -> Updates:
        self._service.studies.keep_only(tab, ())
        key = actions.open_study(self._service, form)
        self._service.studies.keep_only(tab, [key])
        draft = self._service.studies.get(key).draft
        present, changes, own = actions.controls_of(draft)
        return {
            self._view: actions.draft_view(key),
            self._accordion: gr.update(visible=draft.follow_up and self._per_finding),
            self._present: gr.update(value=present, choices=actions.choices_of(draft)),
            self._changes: gr.update(value=changes, visible=draft.follow_up and not self._per_finding),
            **dict(zip(self._own, own, strict=True)),
        }

    def _redraft(self, tab: str, form: Form, present: list[str], changes: list[str], *own: str) -> Updates:
        if not (key := self._study_key(tab, form)):
            raise SessionExpiredError("The server no longer holds this draft. Press Draft again.")
        actions.redraft(self._service, key, present, changes, own)
        return {self._view: actions.draft_view(key)}

    async def _end_session(self, tab: gr.Request) -> None:
        def clear(name: str) -> None:
            self._service.uploads.keep_only(name, ())
            self._service.studies.keep_only(name, ())
            self.blocks.state_holder.session_data.pop(name, None)  # Gradio's copy of the last form and answer.

        await self._service.run(clear, str(tab.session_hash))  # After a draft that is under way.
