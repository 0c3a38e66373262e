"""Just enough of S3, in memory and with a set latency. MinIO takes too long to fill with a week."""

import bisect
import re
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit

URL = "s3://bucket"


class MemoryStore(ThreadingHTTPServer):
    """Its attributes may be changed at any time. It checks no signature."""

    request_queue_size = 128

    def __init__(self, latency_s: float = 0) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.latency_s, self.page_size = latency_s, 1000
        # Called with each request's method and key. If it returns true, the request is denied.
        self.intercept: Callable[[str, str], bool | None] = lambda *_: False
        self.objects: dict[str, bytes] = {}
        self._names: list[str] = []
        self._lock = threading.Lock()
        self.environment = {
            "AWS_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "any",
            "AWS_SECRET_ACCESS_KEY": "any",
        }

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05]).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A command that has read enough drops the requests that it sent ahead."""

    def put(self, key: str, body: bytes) -> None:
        with self._lock:
            if key not in self.objects:
                bisect.insort(self._names, key)
            self.objects[key] = body

    def delete(self, key: str) -> None:
        with self._lock:
            if self.objects.pop(key, None) is not None:
                del self._names[bisect.bisect_left(self._names, key)]

    def segments(self) -> list[str]:
        with self._lock:
            return [name for name in self._names if "/log/0" in name]

    def page(self, prefix: str, after: str, delimited: bool) -> str:
        """As S3 does, it continues after a name, and so shows what has changed further on."""
        items: list[str] = []
        with self._lock:
            while True:
                index = bisect.bisect_right(self._names, max(prefix, after))
                if index == len(self._names) or not self._names[index].startswith(prefix):
                    return "".join(items)
                if len(items) == self.page_size:
                    return f"{''.join(items)}<NextContinuationToken>{after}</NextContinuationToken>"
                after = self._names[index]
                if delimited:
                    folder = after[: after.index("/", len(prefix)) + 1]
                    items.append(f"<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>")
                    after = f"{folder}~"
                else:
                    items.append(
                        f"<Contents><Key>{after}</Key><Size>{len(self.objects[after])}</Size>"
                        "<LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents>"
                    )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    server: MemoryStore

    def _serve(self) -> None:
        target, length = urlsplit(self.path), int(self.headers.get("content-length", 0))
        key, query = unquote(target.path).removeprefix("/bucket")[1:], dict(parse_qsl(target.query))
        body = self.rfile.read(length)
        time.sleep(self.server.latency_s)
        if len(body) < length or self.server.intercept(self.command, key):
            status, answer = 403, b"<Error><Code>AccessDenied</Code></Error>"
        else:
            status, answer = self._execute(key, query, body)
        self.send_response_only(status)
        self.send_header("content-length", str(len(answer)))
        self.send_header("etag", '"1"')
        self.send_header("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT")
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_PUT = do_POST = do_DELETE = _serve

    def _execute(self, key: str, query: dict[str, str], body: bytes) -> tuple[int, bytes]:
        store = self.server
        if self.command == "PUT":
            store.put(key, body)
            return 200, b""
        if self.command != "GET":
            keys = [key] if key else re.findall("<Key>(.*?)</Key>", body.decode())
            for each in keys:
                store.delete(each)
            deleted = "".join(f"<Deleted><Key>{each}</Key></Deleted>" for each in keys)
            return 200, f"<DeleteResult>{deleted}</DeleteResult>".encode()
        if not key:
            after = query.get("continuation-token", "")
            page = store.page(query.get("prefix", ""), after, "delimiter" in query)
            return 200, f"<ListBucketResult>{page}</ListBucketResult>".encode()
        found = store.objects.get(key)
        return (404, b"<Error><Code>NoSuchKey</Code></Error>") if found is None else (200, found)
