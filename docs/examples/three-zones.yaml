# Five members that survive the loss of any one zone, with TLS for clients and encrypted backups.
# Create the two Secrets first:
#
#   kubectl create secret generic backup-store --from-env-file=FILE   # AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
#   openssl rand -base64 32 >keys && kubectl create secret generic backup-keys --from-file=keys
#
# Keep a copy of the keys outside Kubernetes: without them no backup can be read.
apiVersion: quorate.dev/v1alpha1
kind: CoordinationCluster
metadata:
  name: orders
spec:
  replicas: 5
  placement:
    zones: [zone-a, zone-b, zone-c]
    nodeSpread: Required
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 2Gi}
  storage:
    size: 20Gi
  # Clients connect to port 2281, and trust ca.crt of the ConfigMap orders-ca.
  tls:
    clients: {mode: Required}
  access:
    requireAuthentication: true
  networkPolicy:
    enabled: true
  backup:
    destination:
      url: s3://example-backups/quorate
      region: eu-north-1
      credentialsSecretName: backup-store
      encryptionSecretName: backup-keys
    schedule: 0 2 * * *
    retention: {count: 7, days: 14}
