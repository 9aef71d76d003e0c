"""Who may reach the server: the address on which it listens, and the token that callers must give."""

import os
import re
import secrets
import socket
from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address

from recap.core.errors import RecapError

TOKEN_VARIABLE = "RECAP_TOKEN"  # Not an option, since other users of a machine can read a command's arguments.
_SHORTEST_TOKEN = 16
_MAKE_ONE = f"export {TOKEN_VARIABLE}=$(python -c 'import secrets; print(secrets.token_urlsafe())')"


def read_token() -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if token and not re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", token):
        raise RecapError(
            f"{TOKEN_VARIABLE} needs {_SHORTEST_TOKEN} or more ASCII characters, without spaces. Run: {_MAKE_ONE}"
        )
    return token or None


def listen(host: str, port: int, token: str | None) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        raise RecapError(f"--host {host!r} is no known name or address. Give one of this machine's.") from None
    if token is None and not is_loopback(str(address[0])):
        raise RecapError(f"--host {host} lets other machines call, so it needs a token. Run: {_MAKE_ONE}")
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise RecapError(
            f"{host}, port {port}, cannot be used: {cause}. Choose another with --port or --host."
        ) from None


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


def holds_token(authorization: str, token: str) -> bool:
    """As a program's bearer token, or as the password for which a browser asks."""
    scheme, _, credentials = authorization.partition(" ")
    given = credentials.strip().encode() if scheme.lower() == "bearer" else b""
    if scheme.lower() == "basic":
        with suppress(ValueError):
            given = b64decode(credentials).partition(b":")[2]
    return secrets.compare_digest(given, token.encode())
