"""Java's client, which does not ask for mutual authentication, and kazoo and C's, which do."""

import subprocess

import pytest

from e2e.clients.programs import SOURCES, Java
from e2e.harness import tools
from e2e.harness.clients import sasl
from e2e.harness.servers import Server, apache_classpath
from e2e.kerberos.realm import AES

SECTIONS = {"ann": "ann", "bob": "bob", "hbase": "hbase/a.example.com", "nn": "nn/b.example.com"}
SECTION = """
{} {{
    com.sun.security.auth.module.Krb5LoginModule required
    useKeyTab=true keyTab="{}" principal="{}";
}};
"""
# No rule applies to bob.
RULES = r"RULE:[2:$1@$0](nn@.*)s/.*/hdfs/ RULE:[2:$1] RULE:[1:$1@$0](a.*\\.COM)s/(.)(.*)@.*/$2$1/"
SHORT_NAMES = {
    "kerberos.removeHostFromPrincipal": "true",
    "kerberos.removeRealmFromPrincipal": "true",
    "security.auth_to_local": RULES,
    "superUser": "hdfs",
    "sessionRequireClientSASLAuth": "true",
}


@pytest.fixture(scope="module")
def java(realm, tmp_path_factory):
    directory = tmp_path_factory.mktemp("java")
    program = Java.compile(apache_classpath(), directory, "KerberosClient")
    jaas = directory / "jaas.conf"
    jaas.write_text("".join(SECTION.format(k, realm.keytab(v), v) for k, v in SECTIONS.items()))
    flags = [f"-Djava.security.auth.login.config={jaas}", *realm.jvm_flags]

    def run(ensemble, services, offset="+0"):
        logins = [f"{name}:{service}" for name, service in zip(SECTIONS, services, strict=True)]
        command = program.command(*flags, "KerberosClient", ensemble.connect_string, *logins)
        return realm.at(offset).run(*command, FAKETIME_DONT_FAKE_MONOTONIC="1").splitlines()

    return run


@pytest.fixture(scope="module")
def c_client(tmp_path_factory):
    program = tmp_path_factory.mktemp("c") / "client"
    flags = ["-Wall", "-Wextra", "-DTHREADED", "-DHAVE_CYRUS_SASL_H", "-o", program]
    libraries = [tools.install("kerberos") / "libzookeeper_sasl.a", "-l:libzookeeper_mt.a"]
    source = SOURCES / "c" / "kerberos.c"
    subprocess.run(["cc", source, *flags, *libraries, "-lsasl2", "-lm"], check=True)
    return program


def by_name(ensemble):
    return f"localhost:{ensemble.members[0].client_port}"


@pytest.mark.parametrize(
    ("settings", "ids"),
    [
        ({}, [f"{principal}@EXAMPLE.COM" for principal in SECTIONS.values()]),
        (SHORT_NAMES, ["nna", "bob@EXAMPLE.COM", "hbase", "hdfs"]),
    ],
    ids=["whole names", "short names"],
)
def test_whoami_and_acls_are_apaches(start, realm, service, java, c_client, settings, ids):
    def observe(ensemble):
        hbase = realm.kinit("hbase/a.example.com")
        return (
            java(ensemble, [service] * 4),
            realm.kazoo(hbase, by_name(ensemble), service, "/hbase/kazoo", "/ann/kazoo"),
            realm.run(c_client, ensemble.connect_string, service, **hbase),
        )

    by_java, by_kazoo, by_c = ours = observe(start(Server.QUORATE, settings))

    assert ours == observe(start(Server.APACHE, settings))
    assert [line.split(" owns ")[1].split()[0] for line in by_java] == [f"[{id}]" for id in ids]
    assert by_java[0] == f"[ip:127.0.0.1, sasl:{ids[0]}] owns [{ids[0]}] reads [ann]"
    assert (by_kazoo, by_c) == ([f"sasl:{ids[2]}", "NoAuth"], f"sasl:{ids[2]}\n")


def test_every_aes_cipher_works_beside_digest_md5(start, realm, java, tmp_path):
    keytab = tmp_path / "all.keytab"
    for enctype in AES:
        realm.add(f"{enctype}/localhost", enctype, keytab)
    digest_users = 'org.apache.zookeeper.server.auth.DigestLoginModule required user_cy="secret";'
    ensemble = start(keytab=keytab, principal="*", more=digest_users)
    ann = realm.kinit("ann")

    assert [line.split()[-1] for line in java(ensemble, AES)] == [f"[{it}]" for it in SECTIONS]
    for enctype in AES:
        outcome = realm.kazoo(ann, by_name(ensemble), enctype, f"/ann/{enctype}")
        assert outcome == ["sasl:ann@EXAMPLE.COM"]
        assert f"{enctype}, {enctype}" in realm.run("klist", "-e", **ann)
    assert ensemble.client(**sasl("cy", "secret")).create("/cy")


@pytest.mark.full
def test_a_java_client_whose_clock_is_behind_gets_into_a_new_member_by_itself(start, service, java):
    ensemble = start()

    said = java(ensemble, [service] * 4, offset="-20")

    assert [line.split()[-1] for line in said] == [f"[{it}]" for it in SECTIONS]
    assert "refused a Kerberos login: possible replay" in ensemble.members[0].log.read_text()
