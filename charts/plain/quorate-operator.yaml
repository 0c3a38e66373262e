# Generated from charts/quorate-operator by `make manifests`.
apiVersion: v1
kind: Namespace
metadata:
  name: quorate-system
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: quorate-operator
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate-operator
    app.kubernetes.io/instance: "quorate-operator"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quorate-operator-quorate-system
  labels:
    app.kubernetes.io/name: quorate-operator
    app.kubernetes.io/instance: "quorate-operator"
    app.kubernetes.io/version: "0.1.0"
rules:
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quorate-operator-quorate-system-nodes
  labels:
    app.kubernetes.io/name: quorate-operator
    app.kubernetes.io/instance: "quorate-operator"
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces, persistentvolumes], verbs: [get]}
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quorate-operator-quorate-system
  labels:
    app.kubernetes.io/name: quorate-operator
    app.kubernetes.io/instance: "quorate-operator"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: quorate-operator-quorate-system}
subjects:
  - {kind: ServiceAccount, name: quorate-operator, namespace: "quorate-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quorate-operator-quorate-system-nodes
  labels:
    app.kubernetes.io/name: quorate-operator
    app.kubernetes.io/instance: "quorate-operator"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: quorate-operator-quorate-system-nodes}
subjects:
  - {kind: ServiceAccount, name: quorate-operator, namespace: "quorate-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: quorate-operator-quorate-system-lease
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate-operator
    app.kubernetes.io/instance: "quorate-operator"
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [quorate-operator], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: quorate-operator-quorate-system-lease
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate-operator
    app.kubernetes.io/instance: "quorate-operator"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: quorate-operator-quorate-system-lease}
subjects:
  - {kind: ServiceAccount, name: quorate-operator, namespace: "quorate-system"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quorate-operator
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate-operator
    app.kubernetes.io/instance: "quorate-operator"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate-operator
      app.kubernetes.io/instance: "quorate-operator"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: quorate-operator
        app.kubernetes.io/name: quorate-operator
        app.kubernetes.io/version: 0.1.0
      annotations:
        {}
    spec:
      serviceAccountName: quorate-operator
      imagePullSecrets:
        []
      nodeSelector:
        {}
      tolerations:
        []
      affinity:
        {}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: quorate-operator
              app.kubernetes.io/instance: "quorate-operator"
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: quorate-operator
              app.kubernetes.io/instance: "quorate-operator"
      priorityClassName: ""
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: "localhost/quorate:dev"
          imagePullPolicy: "IfNotPresent"
          command: [/quorate-operator]
          env:
            # A value of its own, which kustomize can replace along with the image.
            - {name: IMAGE, value: "localhost/quorate:dev"}
          args:
            - --image=$(IMAGE)
            - --lease=quorate-operator
            - "--log-format=text"
            - --install-definitions
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 20m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
