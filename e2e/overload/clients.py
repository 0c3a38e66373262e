"""Clients light enough to run by the thousand. None reconnects, so any drop is noticed."""

import asyncio
import struct
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self

from e2e.clients.raw import string
from e2e.harness.member import Member

QUOTA_EXCEEDED = -125
EVENT_XID, PING_XID, AUTH_XID = -1, -2, -4
OPEN_ACL = struct.pack(">ii", 1, 31) + string("world") + string("anyone")
PIPELINED = 64
CHUNK_BYTES = 1 << 16


def handshake(timeout_ms: int) -> bytes:
    return struct.pack(">iiqiqi16s?", 45, 0, 0, timeout_ms, 0, 16, b"", False)


def frame(opcode: int, body: bytes, xid: int = 1) -> bytes:
    return struct.pack(">iii", 8 + len(body), xid, opcode) + body


def create(path: str, size: int = 0, ephemeral: bool = False) -> bytes:
    flags = int(ephemeral).to_bytes(4)
    return frame(1, string(path) + size.to_bytes(4) + bytes(size) + OPEN_ACL + flags)


def delete(path: str) -> bytes:
    return frame(2, string(path) + struct.pack(">i", -1))


def exists(path: str, watch: bool = False) -> bytes:
    return frame(3, string(path) + bytes([watch]))


def get(path: str, watch: bool = False) -> bytes:
    return frame(4, string(path) + bytes([watch]))


def put(path: str, size: int) -> bytes:
    return frame(5, string(path) + size.to_bytes(4) + bytes(size) + struct.pack(">i", -1))


def children(path: str) -> bytes:
    return frame(8, string(path) + bytes(1))


def sync() -> bytes:
    return frame(9, string("/"))


def multi_get(path: str, times: int) -> bytes:
    entry = struct.pack(">i?i", 4, False, -1) + string(path) + bytes(1)
    return frame(22, entry * times + struct.pack(">i?i", -1, True, -1))


def add_auth(credential: str) -> bytes:
    return frame(100, bytes(4) + string("digest") + string(credential), AUTH_XID)


@dataclass(frozen=True)
class Reply:
    xid: int
    error: int
    size: int


class Client:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer

    @classmethod
    async def dial(cls, member: Member) -> Self:
        return cls(*await asyncio.open_connection(member.host.address, member.client_port))

    @classmethod
    async def open(cls, member: Member, timeout_ms: int = 40_000) -> Self:
        client = await cls.dial(member)
        client.writer.write(handshake(timeout_ms))
        await client.reader.readexactly(int.from_bytes(await client.reader.readexactly(4)))
        return client

    async def receive(self) -> Reply:
        """The next reply or event, of which only the header is kept."""
        size, xid, _, error = struct.unpack(">iiqi", await self.reader.readexactly(20))
        for start in range(16, size, CHUNK_BYTES):
            await self.reader.readexactly(min(CHUNK_BYTES, size - start))
        return Reply(xid, error, size)

    async def call(self, request: bytes) -> Reply:
        # In pieces, or each of many clients would keep a copy of a large request.
        view = memoryview(request)
        for start in range(0, len(view), CHUNK_BYTES):
            self.writer.write(view[start : start + CHUNK_BYTES])
            await self.writer.drain()
        return await self.receive()

    async def pipeline(self, requests: Iterable[bytes], until: int | None = None) -> list[int]:
        """The replies' error codes. No more requests are sent once one of them is `until`."""
        errors: list[int] = []
        sent = 0
        for request in requests:
            self.writer.write(request)
            sent += 1
            if sent - len(errors) >= PIPELINED:
                errors.append((await self.receive()).error)
                if errors[-1] == until:
                    break
        return errors + [(await self.receive()).error for _ in range(sent - len(errors))]

    def drop(self) -> None:
        self.writer.transport.abort()


@asynccontextmanager
async def open_clients(members: Sequence[Member], size: int) -> AsyncIterator[list[Client]]:
    """Opens sessions on the members, round-robin."""
    clients = [await Client.open(members[index % len(members)]) for index in range(size)]
    try:
        yield clients
    finally:
        for client in clients:
            client.drop()
