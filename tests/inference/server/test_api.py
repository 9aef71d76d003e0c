import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from io import BytesIO
from pathlib import Path

import httpx
import pytest
from fastapi.openapi.models import OpenAPI
from pydicom import dcmread

from recap.core.errors import RecapError
from recap.inference.exports import KINDS
from recap.inference.server.service import ModelIdentity
from recap.inference.server.uploads import MAX_UPLOAD_BYTES

MANUAL = Path(__file__).parents[3] / "docs" / "serve.md"


@pytest.fixture
def post(client, address):
    return lambda **arguments: client.post(f"{address}/api/report", **arguments)


@pytest.fixture
def png(pairs):
    return Path(pairs[0][0].image).read_bytes()


def as_json(draft, service):
    return json.loads(json.dumps(draft.as_dict())) | {"model": asdict(service.model)}


def test_the_documented_example(address, service, pairs, tmp_path):
    study, prior = pairs[0]
    shutil.copy(study.image, tmp_path / "current.png")
    shutil.copy(prior.image, tmp_path / "prior.png")
    (tmp_path / "prior.txt").write_text(prior.report)
    (example,) = re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    command = example.replace("http://127.0.0.1:7860", address)
    done = subprocess.run(command, shell=True, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, capture_output=True)
    corrections = {"observations": {"Pleural Effusion": "positive"}, "progressions": ["worse"]}
    expected = service.pipeline.report(study.image, prior_image=prior.image, prior_report=prior.report, **corrections)
    assert json.loads(done.stdout) == as_json(expected, service)


def test_eight_clients_at_once_each_get_their_own_draft_from_one_thread(post, service, pairs, monkeypatch):
    start, threads = threading.Barrier(8), set()

    def noting_the_thread(work):
        return lambda *given, **named: threads.add(threading.get_ident()) or work(*given, **named)

    for step in ("read", "draft"):
        monkeypatch.setattr(service, step, noting_the_thread(getattr(service, step)))

    def ask(pair):
        study, prior = (("chest.png", Path(each.image).read_bytes()) for each in pair)
        start.wait()
        return post(files={"image": study, "prior_image": prior}, data={"prior_text": pair[1].report}).json()

    with ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(ask, pairs[:8]))
    for answer, (study, prior) in zip(answers, pairs[:8], strict=True):
        assert answer == as_json(
            service.pipeline.report(study.image, prior_image=prior.image, prior_report=prior.report), service
        )
    assert len({json.dumps(answer) for answer in answers}) == 8
    assert len(threads) == 1  # Each further thread would keep a study's worth of memory.


def test_text_has_the_warnings_of_json(post, pairs):
    files = [("image", ("chest.png", Path(study.image).read_bytes())) for study in pairs[0]]
    warnings = post(files=files).json()["warnings"]
    text = post(files=files, data={"format": "text"}).text
    assert warnings and all(warning in text for warning in warnings)


def test_the_checks_are_those_of_the_command(post, png):
    answer = post(files={"image": ("today.png", png), "prior_image": ("copy.png", png)}, data={"prior_text": "Clear."})
    assert answer.status_code == 400 and "copy.png" in answer.json()["error"]


def test_an_upload_on_disk_is_private(post, png, monkeypatch):
    modes = []

    def read_request(images, **_):
        modes.extend(path.stat().st_mode & 0o777 for path in (images[0], *images[0].parents[:2]))
        raise RecapError(f"{images[0]} is enough.")

    monkeypatch.setattr("recap.inference.server.service.read_request", read_request)
    assert post(files={"image": ("chest.png", png)}).json() == {"error": "chest.png is enough."}
    assert modes == [0o600, 0o700, 0o700]


def test_a_truncated_or_oversized_upload_gets_a_message_and_the_server_goes_on(post, address, png):
    cut = post(files={"image": ("../chest.png", png[:500])})
    assert cut.status_code == 400 and cut.json()["error"].startswith("chest.png is damaged or cut short")

    whole = httpx.Request("POST", address, files={"image": ("a.png", png), "prior_image": ("b.png", png)})
    cut = post(content=whole.read()[:-500], headers={"Content-Type": whole.headers["Content-Type"]})
    assert (cut.status_code, cut.json()) == (400, {"error": "The upload is cut short. Send it again."})

    with socket.create_connection(("127.0.0.1", httpx.URL(address).port)) as dropped:
        head = "".join(f"{name}: {value}\r\n" for name, value in whole.headers.items())
        dropped.sendall(f"POST /api/report HTTP/1.1\r\n{head}\r\n".encode() + whole.read()[:500])

    large = post(files={"image": ("large.png", BytesIO(bytes(MAX_UPLOAD_BYTES)))})
    assert large.status_code == 413 and "128 MB" in large.json()["error"]
    assert post(content=iter([b"of unknown length"])).status_code == 411

    assert len(post(files={"image": ("..", png)}).json()["observations"]) == 14


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"prior": "x"}, "Unknown field 'prior'"),
        ({"prior_report": "prior.txt"}, "takes a file"),
        ({"format": "pdf"}, "Unknown format 'pdf'"),
        ({"format": ["sr", "fhir"]}, "more than once"),
        ({"explain": "maybe"}, "true or false"),
        ({"observation": "Edema"}, "Pleural Effusion=positive"),
        ({"observation": ["Edema=positive", "Edema=negative"]}, "corrected twice"),
        ({"progression": "worse"}, "needs a prior"),
    ],
)
def test_a_wrong_field_is_refused(post, png, fields, message):
    answer = post(files={"image": ("chest.png", png)}, data=fields)
    assert answer.status_code == 400 and message in answer.json()["error"]


def test_a_dicom_file_gets_an_sr_in_its_study(post, shared):
    source = shared / "data" / "dicom" / "dx_monochrome2_8bit.dcm"
    answer = post(files={"image": ("IM1", source.read_bytes())}, data={"format": "sr"})
    assert answer.headers["content-type"] == "application/dicom"
    assert dcmread(BytesIO(answer.content)).StudyInstanceUID == dcmread(source).StudyInstanceUID


def test_other_websites_are_refused(post, png):
    for headers in ({"Origin": "http://elsewhere.invalid"}, {"Host": "elsewhere.invalid"}):
        assert post(files={"image": ("chest.png", png)}, headers=headers).status_code == 403


def test_every_answer_names_the_model(client, post, address, service, png):
    answers = [post(files={"image": ("é 1.png", png)}, data={"format": kind}) for kind in (*KINDS, "pdf")]
    answers += [client.get(f"{address}/{path}") for path in ("", "nowhere", "api/health")]
    assert {answer.headers["recap-model"] for answer in answers} == {f"tiny@{service.model.checksum}"}
    assert answers[0].text.endswith(f"model tiny@{service.model.checksum}.\n")
    assert answers[0].headers["content-disposition"].endswith("%C3%A9-1-draft.txt")
    assert answers[-1].json() == {"status": "ok", "model": asdict(service.model)}
    assert "POST /api/report" in answers[-2].json()["error"]


def test_the_checksum_follows_the_weights_and_not_the_folder(service, tiny_run, tmp_path):
    copy = shutil.copytree(tiny_run / "model", tmp_path / "model")
    assert ModelIdentity.of("tiny", copy) == service.model
    (copy / "stage2" / "network.safetensors").write_bytes(b"other")
    assert ModelIdentity.of("tiny", copy) != service.model


def test_the_description_is_that_of_the_manual_and_the_answers(client, post, address, png):
    described = client.get(f"{address}/openapi.json").json()
    assert OpenAPI.model_validate(described).paths.keys() == {"/api/report", "/api/health"}
    form = described["paths"]["/api/report"]["post"]["requestBody"]["content"]["multipart/form-data"]["schema"]
    fields = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", MANUAL.read_text(), re.MULTILINE)))
    assert set(fields) == form["properties"].keys()
    answer = post(files={"image": ("chest.png", png)}).json()
    assert answer.keys() == described["components"]["schemas"]["ServedDraft"]["properties"].keys()


def test_without_keep_nothing_is_saved(client, address, service):
    answer = client.post(f"{address}/page/save", json={"inputs": {"files": {}}, "model": str(service.model)})
    assert answer.status_code == 400 and "--keep FOLDER" in answer.json()["error"]


def test_the_command_serves_until_it_is_stopped(cli, client, service, tiny_run, png, monkeypatch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = cli("serve", tiny_run, "--port", port)
    assert refused.status == 2 and "Choose another with --port" in refused.err
    monkeypatch.setenv("RECAP_TOKEN", token := "0123456789abcdef")
    address, answers = f"http://127.0.0.1:{port}", []

    def visit(_):
        try:
            answers.append(client.post(f"{address}/api/report", files={"image": ("a.png", png)}, auth=("", token)))
            answers.extend(client.get(address, auth=("", given)) for given in (token, "another"))
        finally:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("recap.core.console.note", visit)  # Called once the server is up.
    stopped = cli("serve", tiny_run, "--port", port, "--keep", tmp_path / "kept")
    assert (stopped.status, stopped.out) == (128 + signal.SIGTERM, f"{address}\n")
    assert answers[0].json()["model"] == {"name": "run", "checksum": service.model.checksum}
    assert ">Save<" in answers[1].text and ">First visit<" in answers[1].text and answers[2].status_code == 401
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
