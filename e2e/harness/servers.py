"""The two implementations that can be started from a zoo.cfg."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from e2e.harness import tools

# Halves the processor time that a short-lived JVM spends on starting.
QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
QUIET_LOGGING = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"


def apache_classpath() -> str:
    """ZooKeeper 3.9.5's server, client and shell, with Curator."""
    return f"{tools.install('apache')}/jars/*"


class Server(enum.StrEnum):
    QUORATE = "quorate"
    APACHE = "apache"

    def command(self, jvm_flags: Sequence[str] = ()) -> list[str]:
        """The command to which the path of a zoo.cfg is appended.

        quorate reads `jvm_flags` from SERVER_JVMFLAGS instead, where zkServer.sh takes them.
        """
        if self is Server.QUORATE:
            return [str(tools.built("QUORATE_BINARY", "quorate")), "serve"]
        main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
        return ["java", "-Xmx1g", QUIET_LOGGING, *jvm_flags, "-cp", apache_classpath(), main]


@dataclass(frozen=True)
class Apache:
    """One release, in a JVM that starts quickly. It can stand in for a member's `Server`."""

    release: str

    def classpath(self) -> str:
        latest = apache_classpath()
        if self.release == "3.4":
            return f"{tools.install('apache-3.4')}/jars/*"
        debian = ("zookeeper", "slf4j-simple", "snappy-java", "metrics-core")
        return {"3.9": latest, "3.8": ":".join(f"/usr/share/java/{it}.jar" for it in debian)}[
            self.release
        ]

    def command(self, jvm_flags: Sequence[str] = ()) -> list[str]:
        main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
        return ["java", *QUICK_JVM, QUIET_LOGGING, *jvm_flags, "-cp", self.classpath(), main]
