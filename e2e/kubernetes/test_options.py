"""Options that shape what the operator creates."""

from e2e.kubernetes.support.workload import working

TRACKING_LABELS = {"app.kubernetes.io/instance": "gitops-app", "example.com/tracked": "gitops-app"}
TRACKING_ANNOTATIONS = {"argocd.argoproj.io/tracking-id": "gitops-app:quorate.dev/orders"}


def test_members_run_under_any_user_with_the_given_options(cluster, machines):
    kubectl = cluster.kubectl
    user = 1_000_680_000
    toleration = {"key": "dedicated", "operator": "Equal", "value": "zk", "effect": "NoSchedule"}
    kubectl("create", "serviceaccount", "members")
    cluster.metadata = {"labels": TRACKING_LABELS, "annotations": TRACKING_ANNOTATIONS}
    cluster.apply_and_wait(
        pod={
            "securityContext": {"runAsUser": user, "runAsGroup": user, "fsGroup": user},
            "labels": {"team": "orders"},
            "annotations": {"example.com/note": "a: b\n#c"},
            "tolerations": [toleration],
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "imagePullSecrets": [{"name": "registry"}],
            "serviceAccountName": "members",
        },
        service={"type": "NodePort"},
        networkPolicy={"enabled": True},
    )

    for pod in cluster.pods().values():
        assert machines.process_status(pod, "Uid") == user
        assert pod["metadata"]["labels"]["team"] == "orders"
        assert pod["metadata"]["annotations"]["example.com/note"] == "a: b\n#c"
        assert toleration in pod["spec"]["tolerations"]
        assert pod["spec"]["imagePullSecrets"] == [{"name": "registry"}]
        assert pod["spec"]["serviceAccountName"] == "members"
    assert kubectl.get("service", cluster.name)["spec"]["type"] == "NodePort"
    assert len(kubectl.all("networkpolicies")) == 1
    assert cluster.members_per_zone() == {"zone-a": 1, "zone-b": 1, "zone-c": 1}
    [budget] = kubectl.all("poddisruptionbudgets")
    assert budget["spec"]["minAvailable"] == 2

    # A GitOps tool prunes whatever carries its mark and is not in git.
    for claim in cluster.claims().values():
        assert "gitops-app" not in str(claim["metadata"])

    before = cluster.processes()
    with working(cluster):
        cluster.apply_and_wait(service=None, networkPolicy=None)
    assert kubectl.get("service", cluster.name)["spec"]["type"] == "ClusterIP"
    assert kubectl.all("networkpolicies") == []
    assert cluster.processes() == before
