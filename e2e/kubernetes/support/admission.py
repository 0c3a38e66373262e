"""What a mesh's webhook or a platform's policy does to a namespace's pods."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from e2e.kubernetes.support.kubectl import CommandError, Kubectl, Object
from e2e.kubernetes.support.polling import eventually

# It never ends, and its name sorts before `quorate`.
PROXY = {
    "name": "a-proxy",
    "image": "localhost/pause:dev",
    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
}
PROXY_IN_CEL = """Object.spec.FIELD{
    name: "a-proxy",
    image: "localhost/pause:dev",
    securityContext: Object.spec.FIELD.securityContext{
        allowPrivilegeEscalation: false,
        capabilities: Object.spec.FIELD.securityContext.capabilities{drop: ["ALL"]}
    }
}"""


@contextmanager
def injected(kubectl: Kubectl, field: str) -> Iterator[None]:
    """`field` is `containers` or `initContainers`."""
    proxy = PROXY_IN_CEL.replace("FIELD", field)
    patches = [f'JSONPatch{{op: "add", path: "/spec/{field}/0", value: {proxy}}}']
    if field == "initContainers":
        patches.insert(0, 'JSONPatch{op: "add", path: "/spec/initContainers", value: []}')
    patch = f"[{', '.join(patches)}]"
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["pods"],
        "operations": ["CREATE"],
    }
    name = kubectl.namespace
    specs = {
        "MutatingAdmissionPolicy": {
            "reinvocationPolicy": "Never",
            "matchConstraints": {
                "resourceRules": [rule],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            },
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        },
        "MutatingAdmissionPolicyBinding": {"policyName": name},
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1beta1", "metadata": {"name": name}}
    kubectl.apply(*({**head, "kind": kind, "spec": spec} for kind, spec in specs.items()))
    try:
        eventually("the injection to begin", lambda: _injects(kubectl))
        yield
    finally:
        kubectl("delete", ",".join(specs), name)
    eventually("the injection to end", lambda: not _injects(kubectl))


@contextmanager
def refused_ephemeral_containers(kubectl: Kubectl, pod: Object) -> Iterator[None]:
    """`pod` is one on which to try the policy out."""

    def is_refused() -> bool:
        patch = json.dumps({"spec": {"ephemeralContainers": [PROXY]}})
        path = ("pod", pod["metadata"]["name"], "--subresource=ephemeralcontainers")
        try:
            kubectl("patch", *path, "--dry-run=server", f"--patch={patch}")
        except CommandError as error:
            return "not in this namespace" in str(error)
        return False

    name = kubectl.namespace
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["pods/ephemeralcontainers"],
        "operations": ["UPDATE"],
    }
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {
                "resourceRules": [rule],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            },
            "validations": [{"expression": "false", "message": "not in this namespace"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": name, "validationActions": ["Deny"]},
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": name}}
    kubectl.apply(*({**head, "kind": kind, "spec": spec} for kind, spec in specs.items()))
    try:
        eventually("the refusal to begin", is_refused)
        yield
    finally:
        kubectl("delete", ",".join(specs), name)


def _injects(kubectl: Kubectl) -> bool:
    security = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    spec = {"securityContext": security, "containers": [PROXY | {"name": "own"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}
    eventually("the default account", lambda: kubectl.all("serviceaccounts"))
    trial = ("create", "--dry-run=server", "--output=json", "--filename=-")
    return "a-proxy" in kubectl(*trial, stdin=json.dumps(pod))
