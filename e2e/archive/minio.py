"""A real S3 server on loopback, or in the local Kubernetes' own network."""

import base64
import hashlib
import hmac
import http.client
import os
import secrets
import signal
import subprocess
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from e2e.harness import tools
from e2e.harness.waiting import PATIENCE_S, wait_for
from e2e.harness.web import WITHOUT_PROXY

BUCKET = "backups"


class Minio:
    def __init__(self, directory: Path, port: int, host: str = "127.0.0.1") -> None:
        self._directory, self._address = directory, f"{host}:{port}"
        self._process: subprocess.Popen[bytes] | None = None
        self.environment = {
            "AWS_ENDPOINT": f"http://{self._address}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "quorate",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        }
        (directory / BUCKET).mkdir(parents=True)

    def start(self) -> None:
        self._process = subprocess.Popen(
            [
                tools.install("minio") / "bin/minio",
                "server",
                "--quiet",
                "--address",
                self._address,
                self._directory,
            ],
            env={
                "PATH": os.environ["PATH"],
                "HOME": str(self._directory.parent),
                "MINIO_ROOT_USER": self.environment["AWS_ACCESS_KEY_ID"],
                "MINIO_ROOT_PASSWORD": self.environment["AWS_SECRET_ACCESS_KEY"],
                "MINIO_BROWSER": "off",
                "MINIO_UPDATE": "off",
            },
            stdin=subprocess.DEVNULL,
        )
        wait_for("MinIO", self._is_ready)

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait(PATIENCE_S)
            self._process = None

    def freeze(self, is_frozen: bool = True) -> None:
        """Its clients wait, where `stop` would have them refused."""
        assert self._process is not None
        self._process.send_signal(signal.SIGSTOP if is_frozen else signal.SIGCONT)

    def make_locked_bucket(self, name: str) -> None:
        """With Object Lock, and a default retention that nobody can shorten."""
        self.request("PUT", f"/{name}", headers={"x-amz-bucket-object-lock-enabled": "true"})
        rule = "<DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention>"
        body = (
            "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>"
            f"<Rule>{rule}</Rule></ObjectLockConfiguration>"
        )
        self.request("PUT", f"/{name}", "object-lock=", body.encode())

    def request(
        self,
        method: str,
        path: str,
        query: str = "",
        body: bytes = b"",
        headers: dict[str, str] | None = None,
    ) -> str:
        """Signed with Signature Version 4. `query` must be in its canonical form."""
        now, payload = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}", hashlib.sha256(body).hexdigest()
        signed = (headers or {}) | {
            "content-md5": base64.b64encode(hashlib.md5(body).digest()).decode(),
            "host": self._address,
            "x-amz-content-sha256": payload,
            "x-amz-date": now,
        }
        names, scope = ";".join(sorted(signed)), f"{now[:8]}/us-east-1/s3/aws4_request"
        lines = [f"{name}:{signed[name]}" for name in sorted(signed)]
        canonical = "\n".join([method, path, query, *lines, "", names, payload])
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        key = f"AWS4{self.environment['AWS_SECRET_ACCESS_KEY']}".encode()
        for part in [*scope.split("/"), text]:
            key = hmac.digest(key, part.encode(), "sha256")
        signed["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.environment['AWS_ACCESS_KEY_ID']}/{scope}, "
            f"SignedHeaders={names}, Signature={key.hex()}"
        )
        with closing(http.client.HTTPConnection(self._address, timeout=PATIENCE_S)) as connection:
            connection.request(method, f"{path}?{query}", body, signed)
            response = connection.getresponse()
            answer = response.read().decode()
        assert response.status == 200, answer
        return answer

    def _is_ready(self) -> bool:
        try:
            with WITHOUT_PROXY.open(f"http://{self._address}/minio/health/cluster", timeout=2):
                return True
        except OSError:
            return False
