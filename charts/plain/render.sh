#!/bin/bash
# Prints the operator's chart as a plain manifest. It has no CRDs, since deleting them would delete every cluster.
set -euo pipefail
namespace=quorate-system

cat <<END
# Generated from charts/quorate-operator by \`make manifests\`.
apiVersion: v1
kind: Namespace
metadata:
  name: $namespace
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
END
helm template quorate-operator "$(dirname "$0")/../quorate-operator" --namespace $namespace --kube-version 1.34.0 \
  --set crds.install=false,crds.appliedByOperator=true |
  grep -vE '^(# Source: |# Generated from |\s*app.kubernetes.io/managed-by: Helm$|$)'
