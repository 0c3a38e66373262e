# Five members in two zones: three in the first, including the leader, and two in the second.
# The ensemble survives losing the second zone. If the first is lost, writes stop until it returns or you approve a
# recovery.
apiVersion: quorate.dev/v1alpha1
kind: CoordinationCluster
metadata:
  name: orders
spec:
  replicas: 5
  placement:
    # Values of your nodes' label topology.kubernetes.io/zone.
    zones: [zone-a, zone-b]
