apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# GitOps tools need the CRDs before they can apply a cluster. These are marked never to be pruned.
resources: [crds.yaml, quorate-operator.yaml]
configurations: [images.yaml]
