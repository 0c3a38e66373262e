# The operator and a cluster, from your copy of this repository. Change the URL and the image. Needs Flux 2.5 or later.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: quorate
  namespace: flux-system
spec:
  url: https://git.example.com/platform/quorate.git
  ref: {branch: main}
  interval: 5m
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: quorate-operator
  namespace: flux-system
spec:
  releaseName: quorate-operator
  targetNamespace: quorate-system
  install: {createNamespace: true}
  interval: 10m
  chart:
    spec:
      chart: ./charts/quorate-operator
      sourceRef: {kind: GitRepository, name: quorate}
  values:
    image: {repository: registry.example.com/quorate, tag: 0.1.0}
---
# Flux retries this until the operator's release has installed the CRDs.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: orders
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: quorate}
  path: ./docs/examples/flux/orders
  interval: 10m
  retryInterval: 1m
  prune: true
  wait: true
  timeout: 15m
  healthCheckExprs:
    - apiVersion: quorate.dev/v1alpha1
      kind: CoordinationCluster
      current: &current >-
        status.conditions.exists(c, c.type == 'Ready' && c.observedGeneration == metadata.generation
        && (c.status == 'True' || c.reason == 'MigrationAborted'))
      failed: &failed >-
        status.conditions.exists(c, c.type == 'Ready' && c.observedGeneration == metadata.generation
        && c.reason in ['InvalidSpec', 'BadInput', 'NameTaken', 'QuorumLost', 'DataLost', 'SeveralEnsembles',
        'RolloutStalled', 'NotRestored', 'PodRefused', 'ResizeFailed', 'CopyNeedsUpgrade', 'Conflict',
        'NamespaceNotAllowed', 'ClusterInvalid', 'ApacheUnreachable', 'CutOverFailed', 'ApacheLeadsAgain'])
    - apiVersion: quorate.dev/v1alpha1
      kind: CoordinationTenant
      current: *current
      failed: *failed
    # One that awaits approval must not hold up the commit that approves it.
    - apiVersion: quorate.dev/v1alpha1
      kind: CoordinationRestore
      current: status.phase in ['Succeeded', 'AwaitingApproval']
      failed: status.phase == 'Failed'
