"""Which crates may depend on which. docs/architecture.md draws the same picture."""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

CORE = "server/core"
ADMIN = "server/admin"
DAEMON = "server/daemon"
TOOLS = "server/tools"

# For each folder, the folders whose crates its own may use. The first match counts.
MAY_USE = {
    CORE: [CORE],
    ADMIN: [f"{CORE}/wire", f"{CORE}/zxid"],
    DAEMON: [CORE, ADMIN, DAEMON],
    TOOLS: [CORE, ADMIN, DAEMON, TOOLS],
    "server/quorate": [DAEMON, TOOLS],
    "operator/kubectl": [ADMIN, TOOLS],
    "operator": [ADMIN],
    "e2e": [CORE, TOOLS],
}

# The usual ways to sockets, files, clocks and ambient randomness.
NOT_IN_CORE = {
    *("tokio", "mio", "socket2", "hyper", "axum", "reqwest"),
    *("libc", "rustix", "nix", "tempfile"),
    *("chrono", "jiff", "time", "rand", "getrandom"),
}


def is_within(folder: str, parent: str) -> bool:
    return PurePosixPath(folder).is_relative_to(parent)


def violations(folder: str, dependencies: Mapping[str, str | None]) -> Iterator[str]:
    """`dependencies` gives the folder of each, or None for one from outside the repository."""
    allowed = next((it for layer, it in MAY_USE.items() if is_within(folder, layer)), None)
    if allowed is None:
        yield f"{folder} is in no layer; move it, or add its layer to e2e/layers/rules.py"
        return
    for name, used in dependencies.items():
        if used is None and is_within(folder, CORE) and name in NOT_IN_CORE:
            yield f"{folder} depends on {name}, but the core does no I/O"
        if used is not None and not any(is_within(used, layer) for layer in allowed):
            yield f"{folder} depends on {used}, but may use only {', '.join(allowed)}"
