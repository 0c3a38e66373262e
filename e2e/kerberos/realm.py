"""An MIT Kerberos realm in one directory, with its KDC on loopback."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from e2e.harness import tools
from e2e.harness.ports import Ports
from e2e.harness.waiting import PATIENCE_S, wait_for

NAME = "EXAMPLE.COM"
AES = (
    "aes128-cts-hmac-sha1-96",
    "aes256-cts-hmac-sha1-96",
    "aes128-cts-hmac-sha256-128",
    "aes256-cts-hmac-sha384-192",
)

KRB5_CONF = """
[libdefaults]
  default_realm = {name}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  rdns = false
  qualify_shortname = ""
  udp_preference_limit = 1
  allow_rc4 = true
[realms]
  {name} = {{
    kdc = 127.0.0.1:{port}
  }}
"""
KDC_CONF = """
[realms]
  {name} = {{
    database_name = {directory}/database
    key_stash_file = {directory}/stash
    kdc_listen = 127.0.0.1:{port}
    kdc_tcp_listen = 127.0.0.1:{port}
  }}
[logging]
  default = FILE:{directory}/kdc.log
"""


@dataclass(frozen=True)
class Realm:
    directory: Path
    # How far the clocks of the KDC and of its clients are from the truth, as in "-10m".
    offset: str = "+0"

    @property
    def krb5_conf(self) -> Path:
        return self.directory / f"krb5{self.offset}.conf"

    @property
    def environment(self) -> dict[str, str]:
        environment = {
            "PATH": f"{os.environ['PATH']}:/usr/sbin",
            "KRB5_CONFIG": str(self.krb5_conf),
            "KRB5_KDC_PROFILE": str(self.directory / f"kdc{self.offset}.conf"),
            "PYTHONPATH": f"{tools.REPOSITORY}:{tools.install('kerberos')}/python",
        }
        if self.offset != "+0":
            library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"))
            environment |= {"LD_PRELOAD": str(library), "FAKETIME": self.offset}
        return environment

    @property
    def jvm_flags(self) -> list[str]:
        return [f"-Djava.security.krb5.conf={self.krb5_conf}"]

    def at(self, offset: str) -> Self:
        """The same principals and keys, on machines whose clocks are wrong."""
        return replace(self, offset=offset)

    @contextmanager
    def running(self) -> Iterator[Self]:
        ports = Ports()
        port = ports.reserve()
        values = {"name": NAME, "port": port, "directory": self.directory}
        self.krb5_conf.write_text(KRB5_CONF.format(**values))
        Path(self.environment["KRB5_KDC_PROFILE"]).write_text(KDC_CONF.format(**values))
        if not (self.directory / "database").exists():
            self.run("kdb5_util", "create", "-s", "-P", "master password")

        def is_listening() -> bool:
            assert kdc.poll() is None, (self.directory / "kdc.log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        with subprocess.Popen(["krb5kdc", "-n"], env=self.environment) as kdc:
            try:
                wait_for("the KDC", is_listening)
                yield self
            finally:
                kdc.kill()
                ports.release()

    def run(self, *command: str | Path, **variables: str) -> str:
        environment = self.environment | variables
        return subprocess.check_output(command, env=environment, text=True, timeout=PATIENCE_S)

    def admin(self, *command: str | Path) -> None:
        self.run("kadmin.local", *command)

    def keytab(self, principal: str) -> Path:
        return self.directory / f"{principal.replace('/', '_')}.keytab"

    def add(self, principal: str, enctype: str = AES[1], keytab: Path | None = None) -> Path:
        """A principal whose tickets and session keys have this type. Returns its keytab."""
        self.admin("addprinc", "-nokey", principal)
        self.admin("setstr", principal, "session_enctypes", enctype)
        return self.new_key(principal, enctype, keytab)

    def new_key(self, principal: str, enctype: str = AES[1], keytab: Path | None = None) -> Path:
        """The KDC uses the new key from now on. It is added to the keytab."""
        keytab = keytab or self.keytab(principal)
        self.admin("ktadd", "-k", keytab, "-e", f"{enctype}:normal", principal)
        return keytab

    def kinit(self, principal: str) -> dict[str, str]:
        """The variable that names a new credential cache."""
        cache = {"KRB5CCNAME": f"FILE:{tempfile.mkdtemp(dir=self.directory)}/cache"}
        self.run("kinit", "-k", "-t", self.keytab(principal), principal, **cache)
        return cache

    def first_token(self, cache: dict[str, str], service: str) -> bytes:
        return bytes.fromhex(self._client(cache, "token", service))

    def kazoo(self, cache: dict[str, str], address: str, service: str, *paths: str) -> Any:
        """What came of creating each path, with an ACL that names the creator."""
        return json.loads(self._client(cache, "create", service, address, *paths))

    def _client(self, cache: dict[str, str], *arguments: str) -> str:
        return self.run(sys.executable, "-m", "e2e.kerberos.client", *arguments, **cache)
