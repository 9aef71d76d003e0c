import re
import secrets
import socket

import pytest

from recap.core.errors import RecapError
from recap.inference.server.access import TOKEN_VARIABLE, listen, read_token
from recap.inference.server.api import api_routes
from recap.inference.server.page.routes import page_routes
from recap.inference.server.server import serving

TOKEN = secrets.token_urlsafe()


def test_beyond_loopback_every_route_needs_the_token(desk, client):
    routes = [*api_routes(desk.service).routes, *page_routes(desk).routes]
    calls = [(method, re.sub(r"\{\w+\}", "main.js", route.path)) for route in routes for method in route.methods]
    calls += [("GET", "/openapi.json"), ("GET", "/nowhere"), ("OPTIONS", "/api/report")]
    assert {("GET", "/"), ("GET", "/api/health"), ("POST", "/page/save")} < set(calls)
    wrong = ("", "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", TOKEN, "Basic !", "Basic Og==", b"Bearer \xe9")

    with serving(desk, listener := listen("0.0.0.0", 0, TOKEN), TOKEN):
        address, host = f"http://127.0.0.1:{listener.getsockname()[1]}", {"Host": "recap.example:7860"}
        for method, path in calls:
            refused = client.request(method, address + path)
            assert (refused.status_code, refused.headers["www-authenticate"]) == (401, 'Basic realm="recap"')
            assert "recap-model" not in refused.headers
            admitted = client.request(method, address + path, headers={"Authorization": f"Bearer {TOKEN}", **host})
            assert admitted.status_code in (200, 400, 404, 405, 410)
            assert admitted.headers["recap-model"] == str(desk.service.model)
        assert {client.get(address, headers={"Authorization": each}).status_code for each in wrong} == {401}
        described = client.get(f"{address}/openapi.json", auth=("anyone", TOKEN)).json()
        assert described["security"] == [{"token": []}]
        from_elsewhere = {"Origin": "http://elsewhere.invalid"}  # A browser would add the password by itself.
        assert client.post(f"{address}/page/save", auth=("", TOKEN), headers=from_elsewhere).status_code == 403


@pytest.mark.parametrize("host", ["0.0.0.0", "0", "::"])
def test_without_a_token_only_loopback_is_served(cli, host, monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    refused = cli("serve", "no-model", "--host", host, "--port", 0)
    assert refused.status == 2 and f"needs a token. Run: export {TOKEN_VARIABLE}=" in refused.err


def test_loopback_needs_no_token():
    with listen("localhost", 0, None) as listener, socket.create_connection(listener.getsockname()[:2]) as own:
        assert own.getpeername()[0] in ("127.0.0.1", "::1")


@pytest.mark.parametrize("token", ["secret", "sixteen letters and a space", "é" * 20])
def test_a_weak_token_is_refused(token, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    with pytest.raises(RecapError, match="16 or more ASCII"):
        read_token()
