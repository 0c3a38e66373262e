{{- if .Values.monitoring.podMonitors.enabled }}
{{- range $part, $label := dict "member" "cluster" "archiver" "archiver" "operator" "" }}
{{- with $.Values.monitoring.podMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "quorate.name" $ }}-{{ $part }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (include "quorate.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  {{- if $label }}
  {{- with $.Values.watchNamespace }}
  namespaceSelector: {matchNames: [{{ . | quote }}]}
  {{- else }}
  namespaceSelector: {any: true}
  {{- end }}
  selector:
    matchExpressions:
      - {key: quorate.dev/{{ $label }}, operator: Exists}
  {{- else }}
  selector:
    matchLabels: {{- include "quorate.selector" $ | nindent 6 }}
  {{- end }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .interval | quote }}
      {{- if and (eq $part "member") .tokenSecretName }}
      authorization:
        credentials: {name: {{ .tokenSecretName | quote }}, key: token}
      {{- end }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: quorate-{{ $part }}}
        {{- if $label }}
        # Not `cluster`, which many a Prometheus gives to the Kubernetes cluster.
        - {action: replace, targetLabel: ensemble, sourceLabels: [__meta_kubernetes_pod_label_quorate_dev_{{ $label }}]}
        {{- end }}
        {{- if eq $part "member" }}
        - {action: replace, targetLabel: member, sourceLabels: [__meta_kubernetes_pod_label_quorate_dev_member]}
        {{- end }}
      {{- if not $label }}
      # The namespace of a cluster's condition is the cluster's, and not the operator's.
      honorLabels: true
      metricRelabelings:
        - {action: replace, targetLabel: ensemble, sourceLabels: [cluster]}
        - {action: labeldrop, regex: cluster}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
