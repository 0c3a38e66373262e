{{- define "quorate.rules.clusters" -}}
- {apiGroups: [quorate.dev], resources: [coordinationclusters], verbs: [get, list, watch, patch]}
- {apiGroups: [quorate.dev], resources: [coordinationclusters/status], verbs: [patch]}
- {apiGroups: [quorate.dev], resources: [coordinationtenants], verbs: [get, list, watch, patch]}
- {apiGroups: [quorate.dev], resources: [coordinationtenants/status], verbs: [patch]}
- {apiGroups: [quorate.dev], resources: [coordinationbackups], verbs: [get, list, watch, create, delete]}
- {apiGroups: [quorate.dev], resources: [coordinationbackups/status], verbs: [patch]}
- {apiGroups: [quorate.dev], resources: [coordinationrestores], verbs: [get, list, watch]}
- {apiGroups: [quorate.dev], resources: [coordinationrestores/status], verbs: [patch]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [apps], resources: [deployments], verbs: [get, create, patch, delete]}
- {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
- {apiGroups: [""], resources: [pods/status, pods/ephemeralcontainers], verbs: [patch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch, create, patch, delete]}
# Where owner references are policed, as on OpenShift, changing an object's owner takes the right to delete it.
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [secrets], verbs: [get, create, patch, delete]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, create, patch, update, delete]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, create, patch, delete]}
# A restart in place takes from the budget what an eviction would.
- {apiGroups: [policy], resources: [poddisruptionbudgets/status], verbs: [patch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, create, patch, delete]}
- {apiGroups: [""], resources: [events], verbs: [list]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
# The Roles for people on call. Kubernetes lets the operator put into a Role only what it may do itself.
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [get, create, patch, delete]}
- {apiGroups: [""], resources: [pods, pods/log], verbs: [get]}
- {apiGroups: [""], resources: [pods/proxy], verbs: [get, create]}
- {apiGroups: [quorate.dev], resources: [coordinationrestores], verbs: [create, patch, delete]}
{{- end -}}

{{- define "quorate.rules.nodes" -}}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [""], resources: [namespaces, persistentvolumes], verbs: [get]}
{{- if .Values.crds.appliedByOperator }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames:
    - coordinationclusters.quorate.dev
    - coordinationtenants.quorate.dev
    - coordinationbackups.quorate.dev
    - coordinationrestores.quorate.dev
  verbs: [create, patch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  resourceNames: [quorate-keep-definitions, quorate-keep-namespace]
  verbs: [create, patch]
{{- end }}
{{- end -}}

{{- define "quorate.rules.lease" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "quorate.name" . }}], verbs: [get, patch]}
{{- end -}}

{{- $name := include "quorate.globalName" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "quorate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
---
{{ include "quorate.role" (dict "root" . "name" $name "namespace" .Values.watchNamespace "rules" "quorate.rules.clusters") }}
---
{{ include "quorate.role" (dict "root" . "name" (print $name "-nodes") "rules" "quorate.rules.nodes") }}
---
{{ include "quorate.role" (dict "root" . "name" (print $name "-lease") "namespace" .Release.Namespace "rules" "quorate.rules.lease") }}
