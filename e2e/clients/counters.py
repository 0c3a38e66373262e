"""Starts a server on nodes whose counters would take weeks of writes to reach."""

import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from e2e.archive.command import Quorate
from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import Server

BUILT_IN = ("", "/zookeeper", "/zookeeper/config", "/zookeeper/quota")
OPEN_ACL = -1


@dataclass(frozen=True)
class Counters:
    children_created: int = 0
    version: int = 0


def start_with_counters(ensemble: Ensemble, nodes: Mapping[str, Counters]) -> Ensemble:
    """`nodes` has parents first."""
    for member in ensemble.members:
        is_apache = member.server is Server.APACHE
        source = member.data_directory if is_apache else member.directory / "apache"
        (source / "version-2").mkdir(parents=True)
        (source / "version-2/snapshot.1").write_bytes(_snapshot(nodes))
        (source / "version-2/log.1").write_bytes(b"ZKLG" + struct.pack(">iq", 2, 0))
        if not is_apache:
            Quorate().run("import", source, "--into", member.data_directory)
    return ensemble.start()


def _snapshot(nodes: Mapping[str, Counters]) -> bytes:
    """In Apache's format, with no sessions and no table of ACLs."""
    content = b"ZKSN" + struct.pack(">iqii", 2, -1, 0, 0)
    for path, counters in {**dict.fromkeys(BUILT_IN, Counters()), **nodes}.items():
        stat = struct.pack(
            ">4q3i2q", 1, 1, 0, 0, counters.version, counters.children_created, 0, 0, 1
        )
        content += _text(path) + _text("") + struct.pack(">q", OPEN_ACL) + stat
    content += _text("/")
    return content + struct.pack(">q", zlib.adler32(content)) + _text("/")


def _text(text: str) -> bytes:
    return struct.pack(">i", len(text)) + text.encode()
