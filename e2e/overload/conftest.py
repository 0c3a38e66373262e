import resource
from dataclasses import dataclass

import pytest

from e2e.harness.ensemble import SLOW_TO_ELECT
from e2e.overload.machines import Volume, capped, gigabit_link, peak_mib
from e2e.tenants.service import metrics


@dataclass(frozen=True)
class Size:
    """The full size runs on default settings in a cgroup; the small one is told its limit."""

    is_full: bool

    def pick(self, small, full):
        return full if self.is_full else small

    @property
    def limit_mib(self):
        return self.pick(128, 512)


def elections(member):
    """How many it has entered. Starting up may take more than one attempt."""
    return int(metrics(member)["looking_count"])


@pytest.fixture(params=["small", pytest.param("full", marks=pytest.mark.full)])
def size(request):
    return Size(request.param == "full")


@pytest.fixture
def memory_limited(size, cleanup, make_ensemble):
    """Starts three members under the limit. None may pass it, or take part in an election."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    started = []

    def start(link=False, **settings):
        if link:
            cleanup.enter_context(gigabit_link())
        if size.is_full:
            hosts = [cleanup.enter_context(capped(size.limit_mib)) for _ in range(3)]
            ensemble = make_ensemble(hosts=hosts, settings=settings)
        else:
            # Other tests may have the processor meanwhile.
            patient = SLOW_TO_ELECT | {"quorate.memoryLimitMb": size.limit_mib}
            ensemble = make_ensemble(settings=patient | settings)
        for member in ensemble.members:
            cleanup.callback(member.kill)
        leader = ensemble.start().leader()
        started.append((ensemble, leader, elections(leader)))
        return ensemble

    yield start
    for ensemble, leader, at_start in started:
        peaks = [round(peak_mib(member)) for member in ensemble.members]
        print(f"peak memory, MiB: {peaks}")
        assert max(peaks) < size.limit_mib
        assert ensemble.leader() is leader
        assert elections(leader) == at_start


@pytest.fixture
def on_volumes(cleanup, make_ensemble):
    """Starts three members, and returns them with each one's volume."""

    def start(megabytes=540, **settings):
        ensemble = make_ensemble(settings=settings)
        volumes = {member: Volume(member, megabytes, cleanup) for member in ensemble.members}
        return ensemble.start(), volumes

    return start
