"""The faults. Each lasts until `heal`."""

import random
from collections.abc import Callable, Iterator

from e2e.chaos.network import CLIENTS, Network
from e2e.harness.ensemble import Ensemble
from e2e.harness.member import Host, Member


class Nemesis:
    def __init__(self, ensemble: Ensemble, network: Network, rng: random.Random) -> None:
        self._ensemble, self._network, self._dice = ensemble, network, rng

    def faults(self) -> Iterator[Callable[[Member], None]]:
        """Every kind once in random order, and again for ever, so a short run misses few."""
        kinds: list[Callable[[Member], None]] = [
            Member.kill,
            Member.freeze,
            self.terminate,
            self.kill_all,
            self.isolate,
            self.disconnect,
            self.drop_incoming,
            self.drop_outgoing,
            self.cut_one_link,
            self.lose_packets,
        ]
        while True:
            yield from self._dice.sample(kinds, len(kinds))

    def victim(self) -> Member:
        """Most often the leader."""
        anyone = self._dice.choice(self._ensemble.members)
        leader = self._ensemble.current_leader()
        return leader if self._dice.random() < 0.6 and leader else anyone

    def heal(self) -> None:
        self._network.heal()
        for member in self._ensemble.members:
            member.check_alive()
            if member.frozen:
                member.thaw()
            elif member.process is None:
                member.start()

    def terminate(self, victim: Member) -> None:
        if victim.mode() is None:
            victim.kill()
        else:
            victim.terminate()

    def kill_all(self, victim: Member) -> None:
        for member in [victim, *self._ensemble.members]:
            member.kill()

    def isolate(self, victim: Member) -> None:
        """Leaves it in the largest minority, where its clients can still reach it."""
        others = self._others(victim)
        companions = len(others) // 2 - 1
        self._network.separate([victim.host, *others[:companions]], others[companions:])

    def disconnect(self, victim: Member) -> None:
        self._network.separate([victim.host], [CLIENTS, *self._others(victim)])

    def drop_incoming(self, victim: Member) -> None:
        self._network.drop(self._others(victim), [victim.host])

    def drop_outgoing(self, victim: Member) -> None:
        self._network.drop([victim.host], self._others(victim))

    def cut_one_link(self, victim: Member) -> None:
        self._network.separate([victim.host], self._others(victim)[:1])

    def lose_packets(self, victim: Member) -> None:
        self._network.lose_packets(victim.host, percent=30)

    def _others(self, victim: Member) -> list[Host]:
        others = [member.host for member in self._ensemble.members if member is not victim]
        return self._dice.sample(others, len(others))
