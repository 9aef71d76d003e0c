"""The Gradio page: uploads and corrections on the left, the draft on the right."""

from typing import Any

import gradio as gr

from recap.core.errors import RecapError
from recap.core.text.readable import NOTICE
from recap.viewer import actions
from recap.viewer.service import MAX_UPLOAD_MEGABYTES, Service

_CHANGES = ["better", "worse", "stable"]
_WELCOME = actions.message_view(f"Upload a chest radiograph, and its prior study if there is one. {NOTICE}", "status")
# Our upload route answers with keys where Gradio's gives paths. Only those go back to the server.
_KEYS_OF_FILES = "files => [files].flat().filter(Boolean).map(file => file.path).join(' ')"
_SESSIONS = 64  # Gradio remembers the last inputs of this many tabs.

Updates = dict[Any, Any]


class Page:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._per_finding = service.pipeline.capabilities.finding_progressions
        with gr.Blocks(title="recap", analytics_enabled=False, fill_width=True) as self.blocks:
            with gr.Row():
                with gr.Column(scale=0, min_width=330, elem_id="controls"):
                    self._add_uploads()
                    self._add_corrections()
                self._view = gr.HTML(_WELCOME, elem_id="view", apply_default_css=False, js_on_load=None)
            self._add_events()
        self.blocks.state_session_capacity = _SESSIONS

    def _add_uploads(self) -> None:
        limit = f"PNG, JPEG or DICOM, up to {MAX_UPLOAD_MEGABYTES} MB. Nothing leaves this machine."
        gr.HTML(f"<h1>recap</h1><p>{limit}</p>", elem_id="title", apply_default_css=False)
        self._files = [
            gr.File(label="Current image, the frontal first", file_count="multiple", elem_id="image"),
            gr.File(label="Prior image", file_count="multiple", elem_id="prior-image"),
            gr.File(label="Prior report, as text file or DICOM SR", elem_id="prior-report"),
        ]
        self._upload_keys = [gr.Textbox(visible=False) for _ in self._files]
        self._text = gr.Textbox(label="Or paste the prior report", lines=2, max_lines=2)
        self._button = gr.Button("Draft", variant="primary")
        self._study_key = gr.Textbox(visible=False)

    def _add_corrections(self) -> None:
        with gr.Column(visible=False, elem_id="corrections") as self._corrections:
            self._present = gr.CheckboxGroup(actions.TOGGLED, label="Findings present: toggle to redraft")
            self._changes = gr.CheckboxGroup(_CHANGES, label="Since the prior")
            with gr.Accordion("Each finding since the prior", open=False, visible=False) as self._accordion:
                self._own = [gr.Radio(["none", *_CHANGES], label=finding) for finding in actions.TOGGLED]

    def _add_events(self) -> None:
        for files, keys in zip(self._files, self._upload_keys, strict=True):
            files.change(None, files, keys, js=_KEYS_OF_FILES)
        private: dict[str, Any] = {"api_visibility": "private", "trigger_mode": "always_last"}
        gr.on([keys.change for keys in self._upload_keys], self._keep_uploads, self._upload_keys, **private)
        controls: list[Any] = [self._present, self._changes, *self._own]
        self._button.click(
            self._draft,
            [self._text, *self._upload_keys],
            [self._view, self._study_key, self._corrections, self._accordion, *controls],
            show_progress_on=self._view,
            **private,
        )
        triggers = [control.input for control in controls]
        gr.on(triggers, self._redraft, [self._study_key, *controls], self._view, **private)
        self.blocks.unload(self._forget)

    def _keep_uploads(self, tab: gr.Request, *keys: str | None) -> None:
        self._service.uploads.keep_only(str(tab.session_hash), " ".join(filter(None, keys)).split())

    def _forget(self, tab: gr.Request) -> None:
        for shelf in (self._service.uploads, self._service.studies):
            shelf.keep_only(str(tab.session_hash), ())

    def _draft(self, tab: gr.Request, text: str | None, *keys: str | None) -> Updates:
        images, prior_images, report = (key or "" for key in keys)
        self._service.studies.keep_only(str(tab.session_hash), ())
        try:
            key = actions.open_study(self._service, images, prior_images, report, text or "")
        except RecapError as error:
            return {self._view: actions.message_view(str(error)), self._corrections: gr.update(visible=False)}
        self._service.studies.keep_only(str(tab.session_hash), [key])
        draft = self._service.studies.get(key).draft
        present, changes, own = actions.controls_of(draft)
        return {
            self._view: actions.draft_view(key),
            self._study_key: key,
            self._corrections: gr.update(visible=bool(draft.observations)),
            self._accordion: gr.update(visible=draft.follow_up and self._per_finding),
            self._present: present,
            self._changes: gr.update(value=changes, visible=draft.follow_up and not self._per_finding),
            **dict(zip(self._own, own, strict=True)),
        }

    def _redraft(self, key: str, present: list[str], changes: list[str], *own: str) -> str:
        try:
            actions.redraft(self._service, key, present, changes, own)
        except RecapError as error:
            return actions.message_view(str(error))
        return actions.draft_view(key)
