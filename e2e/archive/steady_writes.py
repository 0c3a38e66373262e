"""The archive that steady writes would leave, in the first release's format, without the wait."""

import json
import os
import struct
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from e2e.archive.command import Quorate, open_admin_ports
from e2e.archive.memory_store import URL, MemoryStore
from e2e.harness.ensemble import Ensemble

PATH = "/counter"
INTERVAL = timedelta(seconds=2)
WRITES_PER_SEGMENT = 10
VALUE_BYTES = 32


@dataclass(frozen=True)
class Archive:
    start: datetime
    writes: int


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _sized(data: bytes) -> bytes:
    return _varint(len(data)) + data


def _set_data(zxid: int, time_ms: int, version: int) -> bytes:
    """One entry, as postcard encodes it. A signed number is doubled."""
    value = b"\x01" + _sized(os.urandom(VALUE_BYTES))
    change = b"\x02\x02" + _sized(PATH.encode()) + value + _varint(2 * version)
    record = b"\x01\x00" + _varint(2 * time_ms) + b"\x00" + change + b"\x00\x00"
    return _varint(zxid) + b"\x02" + _sized(record)


def _sealed(contents: bytes) -> bytes:
    """Unencrypted, as a zstd frame of one raw block."""
    frame = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(contents))
    return b"QUORARCH\x01\x00" + frame + (len(contents) << 3 | 1).to_bytes(3, "little") + contents


def write_archive(ensemble: Ensemble, store: MemoryStore, segments: int) -> Archive:
    """A real backup of `ensemble`, which must not have started, and a log that ends an hour ago."""
    quorate = Quorate(store.environment | {"QUORATE_ADMIN": open_admin_ports(ensemble)})
    client = ensemble.start().client()
    client.create(PATH)
    client.stop()
    quorate.run("backup", "--to", URL)
    (name,) = (name for name in store.objects if name.endswith("manifest.json"))
    start = datetime.now(UTC) - timedelta(hours=1) - segments * INTERVAL
    start = start.replace(minute=0, second=0, microsecond=0)
    manifest = json.loads(store.objects[name]) | {"time": start.isoformat()}
    store.put(name, json.dumps(manifest).encode())

    folder, first = name.partition("/")[0], int(manifest["zxid"], 16)
    for number in range(segments):
        time_ms = int((start + (number + 1) * INTERVAL).timestamp() * 1000)
        versions = range(number * WRITES_PER_SEGMENT + 1, (number + 1) * WRITES_PER_SEGMENT + 1)
        entries = b"".join(_set_data(first + version, time_ms, version) for version in versions)
        span = f"{first + versions[0] - 1:016x}-{first + versions[-1]:016x}"
        store.put(f"{folder}/log/{span}-{time_ms}", _sealed(_varint(len(versions)) + entries))
    return Archive(start, segments * WRITES_PER_SEGMENT)
