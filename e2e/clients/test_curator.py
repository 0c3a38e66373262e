import pytest

from e2e.clients.programs import Java, run_across_a_leader_kill
from e2e.harness.interactive import InteractiveProgram
from e2e.harness.servers import apache_classpath

PROVIDERS = "/shop/dubbo/com.example.Orders/providers"


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    return Java.compile(apache_classpath(), tmp_path_factory.mktemp("java"), "Recipes", "Registry")


@pytest.mark.parametrize(
    "recipe", ["InterProcessMutex", "LeaderLatch", "LeaderSelector", "NodeCache", "CuratorCache"]
)
def test_a_recipe_works_across_a_leader_kill(java, ensemble, recipe):
    run_across_a_leader_kill(java.command("Recipes", recipe), ensemble)

    ensemble.leader()
    assert set(ensemble.client().get_children("/")) <= {"shop", "zookeeper"}


def test_a_consumer_hears_when_a_providers_session_ends(java, ensemble):
    leader, follower = ensemble.leader(), ensemble.followers()[0]
    with (
        InteractiveProgram(java.command("Registry", "provider", leader.address)) as closing,
        InteractiveProgram(java.command("Registry", "provider", follower.address)) as crashing,
    ):
        closing.read_until("^registered$")
        crashing.read_until("^registered$")
        witness = ensemble.client(follower)
        witness.sync(PROVIDERS)
        with InteractiveProgram(java.command("Registry", "consumer", follower.address)) as consumer:
            assert consumer.read_until("^providers")[-1] == "providers: 2"

            ensemble.kill_leader()
            ensemble.leader()
            assert len(witness.retry(witness.get_children, PROVIDERS)) == 2

            closing.send_line("close")
            assert consumer.read_until("^providers")[-1] == "providers: 1"
            crashing.kill()
            assert consumer.read_until("^providers")[-1] == "providers: 0"
