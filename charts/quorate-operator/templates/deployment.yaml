{{- $image := printf "%s:%s" .Values.image.repository (toString .Values.image.tag) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "quorate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "quorate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "quorate.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "quorate.name" . }}
      imagePullSecrets: {{- toYaml .Values.imagePullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity: {{- toYaml .Values.affinity | nindent 8 }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "quorate.selector" $ | nindent 14 }}
        {{- end }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
          command: [/quorate-operator]
          env:
            # A value of its own, which kustomize can replace along with the image.
            - {name: IMAGE, value: {{ $image | quote }}}
          args:
            - --image=$(IMAGE)
            - --lease={{ include "quorate.name" . }}
            - {{ print "--log-format=" .Values.logFormat | quote }}
            {{- if .Values.crds.appliedByOperator }}
            - --install-definitions
            {{- end }}
            {{- with .Values.watchNamespace }}
            - {{ print "--watch-namespace=" . | quote }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
