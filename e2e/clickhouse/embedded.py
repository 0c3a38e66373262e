"""Runs ClickHouse as a library, in chdb's own environment: one JSON statement in, one answer out.

Usage: embedded.py DIRECTORY CONFIG_XML
"""

import json
import sys

from chdb.session import Session


def main() -> None:
    session = Session(f"{sys.argv[1]}?config-file={sys.argv[2]}")
    for line in sys.stdin:
        try:
            answer = {"rows": str(session.query(json.loads(line), "TabSeparated") or "")}
        except RuntimeError as error:
            answer = {"error": str(error)}
        print("answer", json.dumps(answer), flush=True)
    session.close()


if __name__ == "__main__":
    main()
