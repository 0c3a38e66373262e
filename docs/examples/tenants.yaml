# One ensemble that two teams share. Each team gets a Secret with its connect string and credentials in its own
# namespace: invoices-quorate in billing, and solr-quorate in search. Create the namespaces first:
#
#   for namespace in coordination billing search; do kubectl create namespace $namespace; done
apiVersion: quorate.dev/v1alpha1
kind: CoordinationCluster
metadata:
  name: shared
  namespace: coordination
spec:
  replicas: 3
  tenants:
    namespaces: [billing, search]
---
apiVersion: quorate.dev/v1alpha1
kind: CoordinationTenant
metadata:
  name: invoices
  namespace: billing
spec:
  cluster: {name: shared, namespace: coordination}
  root: /billing
  owner: billing@example.com
  purpose: Locks for invoice runs
  limits:
    nodes: {max: 10000}
    bytesPerNode: {max: 2048}
    requestsPerSecond: {max: 500}
---
apiVersion: quorate.dev/v1alpha1
kind: CoordinationTenant
metadata:
  name: solr
  namespace: search
spec:
  cluster: {name: shared, namespace: coordination}
  root: /search
  owner: search@example.com
  purpose: The state of SolrCloud
  # Adds read-only credentials, for dashboards, in the Secret solr-quorate-reader.
  readOnlyCredentials: true
  limits:
    bytes: {max: 67108864}
    watches: {max: 50000, action: Warn}
