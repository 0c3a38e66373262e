# Generated from operator/src/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: coordinationtenants.quorate.dev
spec:
  group: quorate.dev
  names:
    kind: CoordinationTenant
    plural: coordinationtenants
    shortNames:
    - qtenant
    singular: coordinationtenant
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster.name
      name: Cluster
      type: string
    - jsonPath: .spec.root
      name: Root
      type: string
    - jsonPath: .spec.owner
      name: Owner
      type: string
    - jsonPath: .status.usage.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.usage.bytes
      name: Bytes
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.purpose
      name: Purpose
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A team's own root path on a CoordinationCluster. The Secret NAME-quorate holds
          all that its clients need.
        properties:
          spec:
            description: The desired root, credentials and limits.
            properties:
              allowedNetworks:
                default: []
                description: >-
                  Addresses or CIDR ranges. Unless this is empty, the credentials are accepted
                  only from these.
                items:
                  maxLength: 43
                  pattern: ^[0-9A-Fa-f:.]+(/[0-9]{1,3})?$
                  type: string
                maxItems: 32
                type: array
              clientCertificate:
                default: Disabled
                description: |-
                  With `Issued`, the Secret holds a certificate from the cluster's `tls.clients.caSecretName`. With `External`,
                  any certificate from that authority with the subject `CN=NAMESPACE.NAME` is accepted. Either implies `tls`.
                enum:
                - Disabled
                - Issued
                - External
                type: string
              cluster:
                description: >-
                  The CoordinationCluster. Naming another revokes access to the first, and moves
                  no data.
                properties:
                  name:
                    description: Its name.
                    maxLength: 40
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: >-
                      Its namespace, if that is not the tenant's. The cluster's `tenants.namespaces`
                      must then name the tenant's.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              limits:
                default: {}
                description: |-
                  What the tenant may use. The cluster's `tenants.defaultLimits` fill in what is left out, and its
                  `tenants.maxLimits` cap the rest.
                properties:
                  bytes:
                    description: The length of their names, data and long ACLs together.
                    nullable: true
                    properties:
                      action:
                        default: Refuse
                        description: Whether a request for more is refused, or served and counted.
                        enum:
                        - Refuse
                        - Warn
                        type: string
                      max:
                        description: The most that is allowed.
                        format: int64
                        minimum: 1.0
                        type: integer
                    required:
                    - max
                    type: object
                  bytesPerNode:
                    description: The length of one znode's data.
                    nullable: true
                    properties:
                      action:
                        default: Refuse
                        description: Whether a request for more is refused, or served and counted.
                        enum:
                        - Refuse
                        - Warn
                        type: string
                      max:
                        description: The most that is allowed.
                        format: int64
                        minimum: 1.0
                        type: integer
                    required:
                    - max
                    type: object
                  children:
                    description: Children of one znode.
                    nullable: true
                    properties:
                      action:
                        default: Refuse
                        description: Whether a request for more is refused, or served and counted.
                        enum:
                        - Refuse
                        - Warn
                        type: string
                      max:
                        description: The most that is allowed.
                        format: int64
                        minimum: 1.0
                        type: integer
                    required:
                    - max
                    type: object
                  connections:
                    description: Connections to each member.
                    nullable: true
                    properties:
                      action:
                        default: Refuse
                        description: Whether a request for more is refused, or served and counted.
                        enum:
                        - Refuse
                        - Warn
                        type: string
                      max:
                        description: The most that is allowed.
                        format: int64
                        minimum: 1.0
                        type: integer
                    required:
                    - max
                    type: object
                  depth:
                    description: Levels below the root.
                    nullable: true
                    properties:
                      action:
                        default: Refuse
                        description: Whether a request for more is refused, or served and counted.
                        enum:
                        - Refuse
                        - Warn
                        type: string
                      max:
                        description: The most that is allowed.
                        format: int64
                        minimum: 1.0
                        type: integer
                    required:
                    - max
                    type: object
                  nodes:
                    description: Znodes below the root.
                    nullable: true
                    properties:
                      action:
                        default: Refuse
                        description: Whether a request for more is refused, or served and counted.
                        enum:
                        - Refuse
                        - Warn
                        type: string
                      max:
                        description: The most that is allowed.
                        format: int64
                        minimum: 1.0
                        type: integer
                    required:
                    - max
                    type: object
                  requestsPerSecond:
                    description: Requests to each member. Those over the limit are not refused, but wait.
                    nullable: true
                    properties:
                      action:
                        default: Refuse
                        description: Whether a request for more is refused, or served and counted.
                        enum:
                        - Refuse
                        - Warn
                        type: string
                      max:
                        description: The most that is allowed.
                        format: int64
                        minimum: 1.0
                        type: integer
                    required:
                    - max
                    type: object
                  watches:
                    description: Watches on each member.
                    nullable: true
                    properties:
                      action:
                        default: Refuse
                        description: Whether a request for more is refused, or served and counted.
                        enum:
                        - Refuse
                        - Warn
                        type: string
                      max:
                        description: The most that is allowed.
                        format: int64
                        minimum: 1.0
                        type: integer
                    required:
                    - max
                    type: object
                type: object
              owner:
                description: The contact for this root.
                maxLength: 256
                minLength: 1
                type: string
              principals:
                default: []
                description: |-
                  Kerberos principals that count as the tenant, such as `hbase/*@EXAMPLE.COM`. The cluster's
                  `tenants.claimablePrincipals` must list each.
                items:
                  maxLength: 512
                  pattern: ^[^/@*]+(/([^/@*]+|\*))?@[^/@*]+$
                  type: string
                maxItems: 64
                type: array
              purpose:
                description: What it is used for.
                maxLength: 256
                minLength: 1
                type: string
              readOnlyCredentials:
                default: false
                description: >-
                  Whether to write the Secret `NAME-quorate-reader` too, whose credentials can
                  only read.
                type: boolean
              readerPrincipals:
                default: []
                description: The same for principals that can only read.
                items:
                  maxLength: 512
                  pattern: ^[^/@*]+(/([^/@*]+|\*))?@[^/@*]+$
                  type: string
                maxItems: 64
                type: array
              root:
                description: >-
                  The path that is the tenant's own, such as `/billing`. It cannot lie in or
                  above another tenant's, or change.
                maxLength: 256
                pattern: ^(/[A-Za-z0-9_][-A-Za-z0-9_.]*)+$
                type: string
                x-kubernetes-validations:
                - message: a root cannot change; make another tenant, and copy the data
                  rule: self == oldSelf
                - message: /zookeeper is the server's own
                  rule: self != '/zookeeper' && !self.startsWith('/zookeeper/')
              rotationOverlapSeconds:
                default: 3600
                description: >-
                  How long credentials are still accepted after the annotation
                  `quorate.dev/rotate-credentials` replaced them.
                format: int32
                minimum: 0.0
                type: integer
              tls:
                default: false
                description: >-
                  Whether the Secret's connect string uses the TLS port even if the cluster has a
                  plain one too.
                type: boolean
              whenDeleted:
                default: Retain
                description: >-
                  What happens to the data when this resource is deleted. With `Delete`, deletion
                  waits for the operator.
                enum:
                - Retain
                - Delete
                type: string
            required:
            - cluster
            - owner
            - purpose
            - root
            type: object
          status:
            description: >-
              The state that the operator last observed. It can be rebuilt, so it needs no
              backup.
            nullable: true
            properties:
              conditions:
                default: []
                description: "`Ready` and `WithinLimits`."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              formerCredentialsExpire:
                description: Until when credentials from before a rotation are accepted.
                format: date-time
                nullable: true
                type: string
              limits:
                description: >-
                  The limits at which it is refused, once the cluster's defaults and maxima are
                  applied.
                nullable: true
                properties:
                  bytes:
                    description: The length of their names, data and long ACLs together.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  bytesPerNode:
                    description: The length of one znode's data.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  children:
                    description: Children of one znode.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  connections:
                    description: Connections to each member.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  depth:
                    description: Levels below the root.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  nodes:
                    description: Znodes below the root.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  requestsPerSecond:
                    description: Requests to each member.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  watches:
                    description: Watches on each member.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              secretName:
                description: The Secret for its clients.
                nullable: true
                type: string
              usage:
                description: What it uses.
                nullable: true
                properties:
                  bytes:
                    description: The length of their names, data and long ACLs together.
                    format: int64
                    type: integer
                  connections:
                    description: Connections, to all members that answer.
                    format: int64
                    type: integer
                  nodes:
                    description: Znodes below the root.
                    format: int64
                    type: integer
                  since:
                    description: When these figures were first seen.
                    format: date-time
                    type: string
                  watches:
                    description: Watches, on all members that answer.
                    format: int64
                    type: integer
                required:
                - bytes
                - connections
                - nodes
                - since
                - watches
                type: object
              username:
                description: >-
                  The tenant's name in the ensemble, in the audit trail and in metrics, which is
                  also its user name.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: CoordinationTenant
        type: object
        x-kubernetes-validations:
        - message: "the name becomes part of a user name and a label: use at most 63 lower-case letters, digits and hyphens"
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
