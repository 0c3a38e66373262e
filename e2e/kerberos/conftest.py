import itertools

import pytest

from e2e.archive.command import open_admin_ports
from e2e.harness.servers import QUICK_JVM, Server
from e2e.kerberos.realm import NAME, Realm

PROVIDER = {"authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider"}
JAAS = """
Server {{
    com.sun.security.auth.module.Krb5LoginModule required
    useKeyTab=true keyTab="{keytab}" storeKey=true useTicketCache=false
    principal="{principal}";
    {more}
}};
"""
NUMBERS = itertools.count()


@pytest.fixture(scope="package")
def realm(tmp_path_factory):
    with Realm(tmp_path_factory.mktemp("realm")).running() as realm:
        for principal in ("ann", "bob", "hbase/a.example.com", "nn/b.example.com"):
            realm.add(principal)
        yield realm


@pytest.fixture
def service(realm):
    """A new one for each test, which may then change its keys. Its host is localhost."""
    name = f"zookeeper{next(NUMBERS)}"
    realm.add(f"{name}/localhost")
    return name


@pytest.fixture
def start(make_ensemble, realm, service, tmp_path):
    """Starts members from the files that an Apache site has."""

    def start(server=Server.QUORATE, settings=None, voters=1, **options):
        jaas = tmp_path / f"jaas-{next(NUMBERS)}.conf"
        keytab, principal = realm.keytab(f"{service}/localhost"), f"{service}/localhost@{NAME}"
        defaults = {"keytab": keytab, "principal": principal, "more": ""}
        jaas.write_text(JAAS.format(**defaults | options))
        flags = [f"-Djava.security.auth.login.config={jaas}", *realm.jvm_flags]
        ensemble = make_ensemble(
            server,
            voters=voters,
            settings=PROVIDER | (settings or {}),
            jvm_flags=[*flags, *(QUICK_JVM if server is Server.APACHE else ())],
        )
        if server is Server.QUORATE:
            open_admin_ports(ensemble)
        return ensemble.start()

    return start
