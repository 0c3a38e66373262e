# The image that `make image` builds. It holds the operator and the server, and new clusters run it by default.
image:
  repository: localhost/quorate
  tag: dev
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica is active, and the others wait for its Lease. Each takes the members of a dark node out of the Services, so
# one must be in a zone that survives.
replicas: 2

# The only namespace to manage. When empty, all of them.
watchNamespace: ""

crds:
  # Turn this off for a second release in one Kubernetes cluster, or if crds/ is applied separately.
  install: true
  # For a rendered manifest, whose deletion would take the CRDs with it. Turn `install` off with this.
  appliedByOperator: false

# text or json
logFormat: text

monitoring:
  # For the operator, members and archivers. Needs the Prometheus Operator's CRDs, as the rules do.
  podMonitors:
    enabled: false
    interval: 30s
    # A Secret in this namespace, whose `token` is that of the clusters' spec.monitoring.tokenSecretName.
    tokenSecretName: ""
    labels: {}
  # A PrometheusRule.
  rules:
    enabled: false
    labels: {}
    # The names of alerts to leave out.
    disabled: []
    # Where your copy of docs/alerts.md is read.
    runbookUrl: docs/alerts.md
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

resources:
  requests: {cpu: 20m, memory: 128Mi}
  limits: {memory: 128Mi}

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
