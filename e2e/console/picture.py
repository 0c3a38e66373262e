"""Takes a screenshot of each page of a busy ensemble: python -m e2e.console.picture DIRECTORY.

docs/console.png is its ensemble-light.png.
"""

import math
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from kazoo.client import KazooClient

from e2e.console.browser import chromium, go_to_path, submit_login
from e2e.console.site import SUPER, Site
from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import Server

LOAD_S = 60
SETTINGS = b'{\n  "currency": "EUR",\n  "shards": 12,\n  "features": ["gift-cards"]\n}'


def populate(site: Site) -> KazooClient:
    limits = {"nodes": 400, "bytes": 1 << 20, "connections": 50, "requestsPerSecond": 2000}
    for name, purpose in {"checkout": "Locks for orders", "search": "Index shards"}.items():
        bounds = {measure: {"max": most} for measure, most in limits.items()}
        site.add_tenant(name, f"/{name}", owner=f"team-{name}", purpose=purpose, limits=bounds)
    search = site.client("search")
    for shard in range(340):
        search.create(f"/search/shards/shard-{shard:03}", b"x" * 10 * shard, makepath=True)
    for number in range(4):
        client = site.client("checkout")
        client.create(f"/checkout/workers/worker-{number}", ephemeral=True, makepath=True)
        client.get_children("/checkout/workers", watch=lambda _: None)
        # A contender's node, as kazoo names it, without a thread to wait for its turn.
        name, label = f"/checkout/locks/orders/{number:032x}__lock__", f"worker-{number}".encode()
        client.create(name, label, ephemeral=True, sequence=True, makepath=True)
    search.Lock("/search/reindex", "indexer-0").acquire()
    client.set("/checkout", SETTINGS)
    client.create("/checkout/counter")
    return client


def load(client: KazooClient, stop: threading.Event) -> None:
    while not stop.wait(0.05):
        for _ in range(round(14 + 6 * math.sin(time.monotonic() / 5))):
            client.get_async("/checkout")
        for _ in range(4):
            client.set_async("/checkout/counter", b"")


def take_screenshots(site: Site, directory: Path) -> None:
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1100, "height": 700})

        def save(name: str) -> None:
            for scheme in ("dark", "light"):
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=directory / f"{name}-{scheme}.png")

        page.goto(f"http://127.0.0.1:{site.port()}/")
        save("login")
        submit_login(page, SUPER)
        for tab in ["Ensemble", "Activity", "Tree", "Sessions", "Locks", "Tenants", "Doctor"]:
            page.get_by_role("link", name=tab, exact=True).click()
            if tab == "Tree":
                go_to_path(page, "/checkout")
            page.wait_for_timeout(10_000 if tab == "Doctor" else 3_000)
            save(tab.lower())


def main() -> None:
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        site = Site(
            lambda **options: cleanup.enter_context(Ensemble(Server.QUORATE, scratch, **options)),
            ["zone-a", "zone-a", "zone-b", "zone-b", "zone-c"],
        )
        stop = threading.Event()
        loader = threading.Thread(target=load, args=(populate(site), stop))
        loader.start()
        cleanup.callback(loader.join)
        cleanup.callback(stop.set)
        time.sleep(LOAD_S)
        take_screenshots(site, Path(sys.argv[1]))


if __name__ == "__main__":
    main()
