"""Releases change one member at a time, under a client that holds a lock and writes."""

import itertools
from contextlib import contextmanager

import pytest

from e2e.archive.command import open_admin_ports
from e2e.harness.waiting import wait_for
from e2e.kubernetes.support.polling import throughout
from e2e.kubernetes.support.workload import Workload
from e2e.upgrade.releases import (
    NEW,
    OLD,
    await_admission,
    await_level,
    command_lines,
    install,
    leader_last,
    level_of,
    raise_level,
    restart_on,
)

# So that each release has to read the other's snapshots, and not only its log.
SETTINGS = {"snapCount": "20", "quorate.failureTimeoutMs": "4000"}


@contextmanager
def working(ensemble):
    workload = Workload(ensemble.client())
    try:
        yield workload
        workload.await_writes()
    finally:
        workload.stop()
    for member in ensemble.members:
        witness = ensemble.client(member)
        workload.check_writes(witness)
        workload.check_session(witness)


def roll(release, members, workload):
    for member in members:
        restart_on(release, member)
        workload.await_writes()


@pytest.mark.parametrize("reconfig", ["false", "true"], ids=["static", "dynamic"])
def test_a_lock_is_held_through_an_upgrade_a_downgrade_and_a_rise_of_the_level(
    ensemble_of, tmp_path, reconfig
):
    ensemble = ensemble_of(OLD, settings=SETTINGS | {"reconfigEnabled": reconfig})
    _, quorate = command_lines(ensemble, tmp_path)
    ensemble.start()

    with working(ensemble) as workload:
        for release in (NEW, OLD, NEW):
            roll(release, leader_last(ensemble), workload)
            await_level(ensemble, 1)

        raise_level(ensemble, quorate)

        roll(NEW, leader_last(ensemble), workload)
        await_level(ensemble, 2)


@pytest.mark.parametrize(("leading", "following"), [(OLD, NEW), (NEW, OLD)])
def test_an_empty_member_is_filled_by_a_leader_of_the_other_release(
    ensemble_of, leading, following
):
    ensemble = ensemble_of(leading, settings=SETTINGS | {"quorate.maxFeatureLevel": "1"})
    open_admin_ports(ensemble)
    ensemble.start()

    with working(ensemble) as workload:
        wait_for("a snapshot's worth of writes", lambda: len(workload.acknowledged) > 30)
        emptied, other = ensemble.followers()
        emptied.kill()
        emptied.data_directory.rename(emptied.directory / "lost")
        install(following, emptied)
        ensemble.start()

        await_admission(ensemble, emptied)
        # Now no write is acknowledged without its vote.
        other.kill()
        workload.await_writes()
        ensemble.start()


def test_either_release_leads_a_mixed_ensemble_and_takes_over_after_a_crash(ensemble_of, tmp_path):
    ensemble = ensemble_of(OLD, settings=SETTINGS)
    commands = command_lines(ensemble, tmp_path)
    install(NEW, ensemble.members[0])
    ensemble.start()

    with working(ensemble) as workload:
        for quorate, member in zip(itertools.cycle(commands), ensemble.members):
            quorate.run("ensemble", "handover", "--to", str(member.id))
            wait_for("the new leader", lambda m=member: ensemble.current_leader() is m)
            workload.await_writes()
            member.kill()
            workload.await_writes()
            ensemble.start()
    await_level(ensemble, 1)


def test_the_level_waits_for_an_observer_and_for_a_hold_and_then_rises_by_itself(
    ensemble_of, tmp_path
):
    def stays_at_level_1():
        assert "4" in quorate.refusal("ensemble", "raise-level")
        throughout(3, "level 1", lambda: set(map(level_of, ensemble.members)) == {1})

    settings = SETTINGS | {"quorate.featureLevelDelayMs": "500"}
    ensemble = ensemble_of(OLD, observers=1, settings=settings)
    _, quorate = command_lines(ensemble, tmp_path)
    *voters, observer = ensemble.start().members

    with working(ensemble) as workload:
        roll(NEW, voters, workload)
        stays_at_level_1()

        observer.settings["quorate.maxFeatureLevel"] = "1"
        roll(NEW, [observer], workload)
        stays_at_level_1()

        del observer.settings["quorate.maxFeatureLevel"]
        roll(NEW, [observer], workload)
        await_level(ensemble, 2)
