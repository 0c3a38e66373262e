"""kazoo with GSSAPI. It is a program, since MIT's library takes its settings from the process."""

import base64
import json
import sys

import kerberos
from kazoo.client import KazooClient
from kazoo.exceptions import NoAuthError
from kazoo.security import CREATOR_ALL_ACL

from e2e.harness.ensemble import PROMPT_RECONNECTION
from e2e.harness.waiting import PATIENCE_S


def first_token(service: str) -> bytes:
    _, context = kerberos.authGSSClientInit(f"{service}@localhost")
    kerberos.authGSSClientStep(context, "")
    return base64.b64decode(kerberos.authGSSClientResponse(context))


def create(service: str, address: str, *paths: str) -> list[str]:
    options = {"mechanism": "GSSAPI", "service": service}
    client = KazooClient(address, 30, sasl_options=options, connection_retry=PROMPT_RECONNECTION)
    client.start(PATIENCE_S)
    outcomes = []
    for path in paths:
        try:
            (entry,), _ = client.get_acls(client.create(path, acl=CREATOR_ALL_ACL))
            outcomes.append(f"{entry.id.scheme}:{entry.id.id}")
        except NoAuthError:
            outcomes.append("NoAuth")
    client.stop()
    return outcomes


if __name__ == "__main__":
    action, *arguments = sys.argv[1:]
    print(first_token(*arguments).hex() if action == "token" else json.dumps(create(*arguments)))
