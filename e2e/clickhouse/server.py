"""A ClickHouse that keeps its state in an ensemble."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from e2e.harness import tools
from e2e.harness.interactive import InteractiveProgram
from e2e.harness.member import Member

PATHS = """
<keeper_map_path_prefix>/maps</keeper_map_path_prefix>
<user_defined_zookeeper_path>/functions</user_defined_zookeeper_path>
"""


class QueryError(Exception):
    pass


def configuration(members: Sequence[Member], **options: object) -> str:
    """`options` become the elements of `<zookeeper>`."""
    nodes = "".join(
        f"<node><host>{member.host.address}</host><port>{member.client_port}</port></node>"
        for member in members
    )
    elements = "".join(f"<{name}>{value}</{name}>" for name, value in options.items())
    return f"<clickhouse><zookeeper>{nodes}{elements}</zookeeper>{PATHS}</clickhouse>"


class ClickHouse:
    def __init__(self, directory: Path, config_xml: str) -> None:
        directory.mkdir()
        config = directory / "config.xml"
        config.write_text(config_xml)
        python = tools.install("chdb") / "bin" / "python"
        embedded = Path(__file__).with_name("embedded.py")
        self._program = InteractiveProgram([python, embedded, directory / "data", config])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._program.kill()

    def query(self, statement: str) -> list[str]:
        """The rows, with tabs between the columns."""
        self._program.send_line(json.dumps(statement))
        answer = json.loads(self._program.read_until("^answer ")[-1].removeprefix("answer "))
        if "error" in answer:
            raise QueryError(answer["error"])
        return str(answer["rows"]).splitlines()

    def requests(self) -> dict[str, int]:
        """Its own count of what it has sent: `Transactions` in all, `MultiRead` and so on."""
        rows = self.query("SELECT event, value FROM system.events WHERE event LIKE 'ZooKeeper%'")
        counts = (row.removeprefix("ZooKeeper").split("\t") for row in rows)
        return {name: int(count) for name, count in counts}
