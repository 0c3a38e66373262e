"""JSON over HTTP, on loopback."""

import http.client
import json
import ssl
import urllib.request
from contextlib import closing
from typing import Any

from e2e.harness.waiting import PATIENCE_S

WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(port: int, path: str, body: object = None) -> Any:
    """A GET, or a POST if there is a body."""
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, headers)
    with WITHOUT_PROXY.open(request, timeout=PATIENCE_S) as response:
        return json.load(response)


def fetch(
    port: int,
    path: str,
    authorization: str = "",
    *,
    body: object = None,
    tls: ssl.SSLContext | None = None,
    source: str = "127.0.0.1",
) -> tuple[int, str]:
    """The status and the text, of a refusal too."""
    options: dict[str, Any] = {"timeout": PATIENCE_S, "source_address": (source, 0)}
    connection = (
        http.client.HTTPSConnection("127.0.0.1", port, context=tls, **options)
        if tls
        else http.client.HTTPConnection("127.0.0.1", port, **options)
    )
    headers = {"Content-Type": "application/json"}
    if authorization:
        headers["Authorization"] = authorization
    method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
    with closing(connection):
        connection.request(method, path, data, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def poll(port: int, path: str) -> Any:
    """A GET, or an empty object while the server is down or answers with an error."""
    try:
        return call(port, path)
    except OSError:
        return {}
