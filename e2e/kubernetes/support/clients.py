"""Short connections to a member or a Service."""

import re
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from kazoo.client import KazooClient

from e2e.kubernetes.support.polling import PATIENCE_S

CLIENT_PORT = 2181
TLS_PORT = 2281
SESSION_TIMEOUT_S = 40


def connected(host: str, **options: Any) -> AbstractContextManager[KazooClient]:
    return connected_to(f"{host}:{TLS_PORT if options.get('use_ssl') else CLIENT_PORT}", **options)


@contextmanager
def connected_to(connect_string: str, **options: Any) -> Iterator[KazooClient]:
    client = KazooClient(
        connect_string,
        timeout=SESSION_TIMEOUT_S,
        connection_retry={"max_tries": -1, "delay": 0.1, "max_delay": 0.5},
        **options,
    )
    try:
        client.start(PATIENCE_S)
        yield client
    finally:
        client.stop()
        client.close()


def word(host: str, text: str) -> str:
    """The answer to a four-letter word."""
    with socket.create_connection((host, CLIENT_PORT), timeout=10) as stream:
        stream.sendall(text.encode())
        return stream.makefile(encoding="utf-8").read()


def mode(host: str) -> str | None:
    """`leader`, `follower` and so on, or None if nothing serves there."""
    try:
        found = re.search(r"^Mode: (\S+)$", word(host, "srvr"), re.MULTILINE)
    except OSError:
        return None
    return found[1] if found else None
