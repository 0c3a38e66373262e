apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Create this namespace yourself. Flux then does not own it, so pruning cannot delete the volumes in it.
namespace: coordination
resources: [orders.yaml]
