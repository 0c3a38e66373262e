# Generated from operator/src/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: coordinationclusters.quorate.dev
spec:
  group: quorate.dev
  names:
    kind: CoordinationCluster
    plural: coordinationclusters
    shortNames:
    - quorate
    singular: coordinationcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.readyMembers
      name: Ready
      type: integer
    - jsonPath: .status.leader
      name: Leader
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.featureLevel
      name: Level
      priority: 1
      type: integer
    - jsonPath: .status.nextStep
      name: Next
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          An ensemble of quorate members, which ZooKeeper clients reach through the
          Service of the same name.
        properties:
          spec:
            description: The desired ensemble. Every field has a default.
            properties:
              access:
                default:
                  paths: []
                  requireAuthentication: false
                  rotationOverlapSeconds: 3600
                  users: []
                description: Users and ACLs. Changes take effect without a restart.
                properties:
                  kerberos:
                    description: >-
                      Lets clients log in with Kerberos. Changing this restarts the members; changing
                      the keytab does not.
                    nullable: true
                    properties:
                      authToLocal:
                        default: []
                        description: The rules of `auth_to_local`, in order. Without any, the one rule is `DEFAULT`.
                        items:
                          maxLength: 1024
                          pattern: ^(DEFAULT|RULE:\[[0-9]+:[^\]]*\](\([^)]*\))?(s/[^/]*/[^/]*/g?)?)$
                          type: string
                        maxItems: 64
                        type: array
                      key:
                        default: keytab
                        description: The keytab's key in that Secret.
                        type: string
                      realm:
                        description: The default realm, whose principals the rule `DEFAULT` applies to.
                        maxLength: 255
                        pattern: ^[-A-Za-z0-9_.]+$
                        type: string
                      removeHostFromPrincipal:
                        default: false
                        description: Whether `sasl` ACLs name `hbase/HOST@REALM` without its host.
                        type: boolean
                      removeRealmFromPrincipal:
                        default: false
                        description: Whether they name it without its realm.
                        type: boolean
                      required:
                        default: false
                        description: |-
                          Whether a client is refused unless it has a ticket, or is a user or a tenant. Unlike `requireAuthentication`,
                          this admits every principal.
                        type: boolean
                      secretName:
                        description: The Secret that holds the keytab. A ticket for any principal in it is accepted.
                        minLength: 1
                        type: string
                    required:
                    - realm
                    - secretName
                    type: object
                  paths:
                    default: []
                    description: Znodes that are created if missing, and whose ACLs are put back if changed.
                    items:
                      properties:
                        acl:
                          description: Its whole ACL. As in ZooKeeper, children do not inherit it.
                          items:
                            properties:
                              id:
                                description: |-
                                  For `digest`, the name of one of `users`; for `sasl`, a user name; for `x509`, a certificate's subject; for
                                  `ip`, an address or a CIDR range; for `world`, `anyone`.
                                maxLength: 1024
                                minLength: 1
                                type: string
                              permissions:
                                description: What it may do.
                                items:
                                  enum:
                                  - read
                                  - write
                                  - create
                                  - delete
                                  - admin
                                  type: string
                                maxItems: 5
                                minItems: 1
                                type: array
                              scheme:
                                description: How `id` is read.
                                enum:
                                - digest
                                - sasl
                                - x509
                                - ip
                                - world
                                type: string
                            required:
                            - id
                            - permissions
                            - scheme
                            type: object
                          maxItems: 32
                          minItems: 1
                          type: array
                        path:
                          description: The znode's absolute path. Missing ancestors are created with the same ACL.
                          maxLength: 1024
                          pattern: ^(/|(/[^/]+)+)$
                          type: string
                      required:
                      - acl
                      - path
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-map-keys:
                    - path
                    x-kubernetes-list-type: map
                  requireAuthentication:
                    default: false
                    description: Whether clients that have not authenticated are refused.
                    type: boolean
                  rotationOverlapSeconds:
                    default: 3600
                    description: How long a password is still accepted after its Secret has changed, in seconds.
                    format: int32
                    minimum: 0.0
                    type: integer
                  superuserSecretName:
                    description: |-
                      A Secret whose key `password` is the password of `super`, who passes every ACL. Without it, the operator
                      generates the Secret `NAME-superuser`.
                    minLength: 1
                    nullable: true
                    type: string
                  users:
                    default: []
                    description: Users, who authenticate by digest or by SASL DIGEST-MD5.
                    items:
                      properties:
                        key:
                          default: password
                          description: The password's key in that Secret.
                          type: string
                        name:
                          description: The name that the user logs in with.
                          maxLength: 128
                          pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                          type: string
                          x-kubernetes-validations:
                          - message: super is the superuser; give its password in superuserSecretName
                            rule: self != 'super'
                        secretName:
                          description: >-
                            The Secret that holds the password. A line ending after the password is not
                            part of it.
                          minLength: 1
                          type: string
                      required:
                      - name
                      - secretName
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              autopurge:
                default:
                  enabled: true
                  purgeIntervalHours: 1
                  snapRetainCount: 3
                description: The removal of old snapshots and logs.
                properties:
                  enabled:
                    default: true
                    description: Whether members purge. If not, they purge only when space is short.
                    type: boolean
                  purgeIntervalHours:
                    default: 1
                    description: The hours between purges.
                    format: int32
                    maximum: 8760.0
                    minimum: 1.0
                    type: integer
                  snapRetainCount:
                    default: 3
                    description: The snapshots that are kept, with the log since the oldest.
                    format: int32
                    minimum: 3.0
                    type: integer
                type: object
              backup:
                description: Scheduled backups, continuous archiving of the log, and restore drills.
                nullable: true
                properties:
                  destination:
                    description: Where backups and the log go. Several clusters may share one.
                    properties:
                      account:
                        description: >-
                          The storage account of an `az://` container. It is needed unless the
                          credentials' Secret names it.
                        nullable: true
                        pattern: ^[a-z0-9]{3,24}$
                        type: string
                      allowUnencrypted:
                        default: false
                        description: Whether to read objects that were written before there was a key.
                        type: boolean
                      caSecretName:
                        description: >-
                          A Secret whose `ca.crt` signs the store's certificate, if no public authority
                          does.
                        minLength: 1
                        nullable: true
                        type: string
                      credentialsSecretName:
                        description: |-
                          A Secret whose keys are the store's variables, such as `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. Without
                          it, the pod's identity is used.
                        minLength: 1
                        nullable: true
                        type: string
                      encryptionSecretName:
                        description: >-
                          A Secret whose `keys` holds encryption keys, one to a line. The first encrypts,
                          and any decrypts.
                        minLength: 1
                        nullable: true
                        type: string
                      endpoint:
                        description: >-
                          The address of an S3-compatible store other than Amazon's, or of Azure storage
                          outside the public cloud.
                        maxLength: 1024
                        nullable: true
                        pattern: ^https?://[^@\s]+$
                        type: string
                      region:
                        description: The region of an S3 bucket.
                        maxLength: 64
                        nullable: true
                        type: string
                      serviceAccountName:
                        description: The service account of the pods that access the store. Members never access it.
                        minLength: 1
                        nullable: true
                        type: string
                      url:
                        description: "`s3://BUCKET/PREFIX`, `gs://BUCKET/PREFIX` or `az://CONTAINER/PREFIX`."
                        maxLength: 1024
                        pattern: ^(s3|gs|az)://[^/@\s]+(/\S*)?$
                        type: string
                    required:
                    - url
                    type: object
                  drillSchedule:
                    default: 0 3 * * *
                    description: >-
                      When to restore the newest backup into scratch space and compare digests. Empty
                      for never.
                    maxLength: 128
                    type: string
                  retention:
                    default:
                      count: 7
                      days: 7
                    description: |-
                      What is deleted after each backup. The newest backup is always kept, and so is the newest that a drill has
                      restored.
                    properties:
                      count:
                        default: 7
                        description: Keep at least this many backups, and the log since the oldest.
                        format: int32
                        minimum: 1.0
                        type: integer
                      days:
                        default: 7
                        description: Also keep whatever is needed to restore to any moment in this many past days.
                        format: int32
                        maximum: 36500.0
                        minimum: 0.0
                        type: integer
                    type: object
                  schedule:
                    default: 0 2 * * *
                    description: When to back up, as a cron expression.
                    maxLength: 128
                    minLength: 1
                    type: string
                  timeZone:
                    default: UTC
                    description: The time zone of both schedules, such as `Europe/Oslo`.
                    maxLength: 64
                    minLength: 1
                    type: string
                required:
                - destination
                type: object
              clusterDomain:
                default: cluster.local
                description: >-
                  The DNS domain of the Kubernetes cluster, for certificates and the connect
                  string.
                maxLength: 128
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              featureLevel:
                description: |-
                  The ensemble's feature level. The level is raised to this once every member supports it, and no higher. If
                  unset, the level rises automatically a day after an upgrade. It never falls. Changing this field restarts the
                  members one at a time.
                format: int32
                maximum: 65535.0
                minimum: 1.0
                nullable: true
                type: integer
              image:
                description: >-
                  The members' image. Without it they run `status.defaultImage`. Changing it
                  restarts them in place, one at a time.
                minLength: 1
                nullable: true
                type: string
              imagePullPolicy:
                default: IfNotPresent
                description: When nodes pull the image.
                enum:
                - Always
                - IfNotPresent
                - Never
                type: string
              memberServices:
                description: An address outside Kubernetes for each member.
                nullable: true
                properties:
                  allowInsecure:
                    default: false
                    description: >-
                      Whether the members may be exposed without TLS, or without
                      `access.requireAuthentication`.
                    type: boolean
                  annotations:
                    additionalProperties:
                      type: string
                    default: {}
                    description: >-
                      The annotations of each. `{index}` in a value stands for the Service's number,
                      counted from 1.
                    type: object
                  host:
                    description: |-
                      The name under which clients reach each, such as `zk-{index}.example.com`. Without it, the address of its load
                      balancer, or of a node.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  loadBalancerSourceRanges:
                    default: []
                    description: The CIDR ranges that a load balancer admits. When empty, all.
                    items:
                      maxLength: 43
                      type: string
                    maxItems: 64
                    type: array
                  type:
                    default: LoadBalancer
                    description: How each is exposed.
                    enum:
                    - LoadBalancer
                    - NodePort
                    type: string
                type: object
              migrateFrom:
                description: |-
                  A live Apache ZooKeeper ensemble that a new cluster takes over, with its sessions. It may be removed after the
                  cut-over, which restarts the members one at a time.
                nullable: true
                properties:
                  allowClients:
                    default: false
                    description: Whether to cut over although Apache still has clients.
                    type: boolean
                  checkDigests:
                    default: true
                    description: Whether the copy of the tree is checked against Apache's digests.
                    type: boolean
                  clientPort:
                    default: 2181
                    description: Apache's plain client port.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  fence:
                    default: Stop
                    description: |-
                      What keeps Apache from committing after the cut-over. `Stop` stops a majority of its voters. `Reconfig` has
                      Apache reconfigure itself out of its own quorum, which needs 3.5 or later with `reconfigEnabled`.
                    enum:
                    - Stop
                    - Reconfig
                    type: string
                  holdSeconds:
                    default: 10
                    description: |-
                      How long writes may wait before a cut-over is given up, in seconds. Clients whose writes wait for two thirds of
                      their session timeout reconnect.
                    format: int32
                    maximum: 300.0
                    minimum: 1.0
                    type: integer
                  phase:
                    default: Bridge
                    description: |-
                      `Bridge` follows Apache and serves clients beside it. `Abort` sends clients back to Apache, and `Bridge` undoes
                      that. `CutOver` takes over as soon as Apache has no clients. It is the point of no return: from then on, the only
                      way back is an export, which needs a stop. Changing this field restarts no member.
                    enum:
                    - Bridge
                    - CutOver
                    - Abort
                    type: string
                  quorumPort:
                    default: 2888
                    description: The port on which Apache's leader accepts followers.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  sasl:
                    description: For an Apache ensemble that requires DIGEST-MD5 of its learners.
                    nullable: true
                    properties:
                      key:
                        default: password
                        description: The password's key in that Secret.
                        type: string
                      secretName:
                        description: The Secret that holds the password.
                        minLength: 1
                        type: string
                      user:
                        description: A user in the `QuorumServer` section of Apache's JAAS file.
                        maxLength: 128
                        pattern: ^[A-Za-z0-9][-A-Za-z0-9_.@]*$
                        type: string
                    required:
                    - secretName
                    - user
                    type: object
                  servers:
                    description: >-
                      Every Apache server, where they are not one StatefulSet. The condition
                      `Migrated` says which to stop, and when.
                    items:
                      properties:
                        clientPort:
                          description: Its client port, if that is not `migrateFrom.clientPort`.
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        host:
                          description: >-
                            A name or an address that reaches this server and no other. An IPv6 address
                            goes in brackets.
                          maxLength: 253
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?|\[[0-9A-Fa-f:.]+\])$
                          type: string
                        observer:
                          default: false
                          description: Whether it has no vote.
                          type: boolean
                        quorumPort:
                          description: Its quorum port, if that is not `migrateFrom.quorumPort`.
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        stopped:
                          default: false
                          description: |-
                            Your word that it is stopped and cannot start, for a server whose host does not answer at all. If it does run,
                            a cut-over may leave two leaders. Changing this field restarts no member.
                          type: boolean
                      required:
                      - host
                      type: object
                    maxItems: 64
                    minItems: 1
                    nullable: true
                    type: array
                  statefulSet:
                    description: |-
                      The StatefulSet that runs Apache, in this namespace. The operator stops its pods at the cut-over, and then keeps
                      it scaled to 0 for as long as it is named here.
                    nullable: true
                    properties:
                      name:
                        description: >-
                          Its name. Its pods must be the whole ensemble, and have DNS names under its
                          `serviceName`.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      observers:
                        default: []
                        description: The ordinals of the pods that are observers.
                        items:
                          format: int32
                          minimum: 0.0
                          type: integer
                        maxItems: 64
                        type: array
                    required:
                    - name
                    type: object
                  tls:
                    description: For an Apache ensemble with `sslQuorum`.
                    nullable: true
                    properties:
                      hostnameVerification:
                        default: true
                        description: Whether Apache's certificates must name the hosts that are dialled.
                        type: boolean
                      secretName:
                        description: >-
                          A Secret with a `tls.crt` and `tls.key` that Apache accepts from a peer, and
                          the `ca.crt` that signs Apache's own.
                        minLength: 1
                        type: string
                    required:
                    - secretName
                    type: object
                type: object
                x-kubernetes-validations:
                - message: give either statefulSet or servers
                  rule: has(self.statefulSet) != has(self.servers)
              monitoring:
                default: {}
                description: The members' metrics. A change restarts the members one at a time.
                properties:
                  tokenSecretName:
                    description: >-
                      A Secret whose `token` is the bearer token for which `/metrics` adds each
                      tenant's series.
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              networkPolicy:
                default:
                  admin: []
                  clients: []
                  enabled: false
                  monitoring: []
                description: A NetworkPolicy for the members.
                properties:
                  admin:
                    default: []
                    description: >-
                      Who else may reach the admin port. The Roles for people on call need the API
                      server here.
                    items:
                      description: >-
                        NetworkPolicyPeer describes a peer to allow traffic to/from. Only certain
                        combinations of fields are allowed
                      properties:
                        ipBlock:
                          description: >-
                            ipBlock defines policy on a particular IPBlock. If this field is set then
                            neither of the other fields can be.
                          properties:
                            cidr:
                              description: >-
                                cidr is a string representing the IPBlock Valid examples are "192.168.1.0/24"
                                or "2001:db8::/64"
                              type: string
                            except:
                              description: >-
                                except is a slice of CIDRs that should not be included within an IPBlock Valid
                                examples are "192.168.1.0/24" or "2001:db8::/64" Except values will be rejected
                                if they are outside the cidr range
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          description: |-
                            namespaceSelector selects namespaces using cluster-scoped labels. This field follows standard label selector semantics; if present but empty, it selects all namespaces.

                            If podSelector is also set, then the NetworkPolicyPeer as a whole selects the pods matching podSelector in the namespaces selected by namespaceSelector. Otherwise it selects all pods in the namespaces selected by namespaceSelector.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        podSelector:
                          description: |-
                            podSelector is a label selector which selects pods. This field follows standard label selector semantics; if present but empty, it selects all pods.

                            If namespaceSelector is also set, then the NetworkPolicyPeer as a whole selects the pods matching podSelector in the Namespaces selected by NamespaceSelector. Otherwise it selects the pods matching podSelector in the policy's own namespace.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                      type: object
                    type: array
                  clients:
                    default: []
                    description: >-
                      Who may reach the client ports, and the console and metrics on port 7000. When
                      empty, anyone.
                    items:
                      description: >-
                        NetworkPolicyPeer describes a peer to allow traffic to/from. Only certain
                        combinations of fields are allowed
                      properties:
                        ipBlock:
                          description: >-
                            ipBlock defines policy on a particular IPBlock. If this field is set then
                            neither of the other fields can be.
                          properties:
                            cidr:
                              description: >-
                                cidr is a string representing the IPBlock Valid examples are "192.168.1.0/24"
                                or "2001:db8::/64"
                              type: string
                            except:
                              description: >-
                                except is a slice of CIDRs that should not be included within an IPBlock Valid
                                examples are "192.168.1.0/24" or "2001:db8::/64" Except values will be rejected
                                if they are outside the cidr range
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          description: |-
                            namespaceSelector selects namespaces using cluster-scoped labels. This field follows standard label selector semantics; if present but empty, it selects all namespaces.

                            If podSelector is also set, then the NetworkPolicyPeer as a whole selects the pods matching podSelector in the namespaces selected by namespaceSelector. Otherwise it selects all pods in the namespaces selected by namespaceSelector.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        podSelector:
                          description: |-
                            podSelector is a label selector which selects pods. This field follows standard label selector semantics; if present but empty, it selects all pods.

                            If namespaceSelector is also set, then the NetworkPolicyPeer as a whole selects the pods matching podSelector in the Namespaces selected by NamespaceSelector. Otherwise it selects the pods matching podSelector in the policy's own namespace.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                      type: object
                    type: array
                  enabled:
                    default: false
                    description: >-
                      Whether to allow only members on the peer ports, and only the operator and
                      backup pods on the admin port.
                    type: boolean
                  monitoring:
                    default: []
                    description: Who else may reach port 7000, such as Prometheus.
                    items:
                      description: >-
                        NetworkPolicyPeer describes a peer to allow traffic to/from. Only certain
                        combinations of fields are allowed
                      properties:
                        ipBlock:
                          description: >-
                            ipBlock defines policy on a particular IPBlock. If this field is set then
                            neither of the other fields can be.
                          properties:
                            cidr:
                              description: >-
                                cidr is a string representing the IPBlock Valid examples are "192.168.1.0/24"
                                or "2001:db8::/64"
                              type: string
                            except:
                              description: >-
                                except is a slice of CIDRs that should not be included within an IPBlock Valid
                                examples are "192.168.1.0/24" or "2001:db8::/64" Except values will be rejected
                                if they are outside the cidr range
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          description: |-
                            namespaceSelector selects namespaces using cluster-scoped labels. This field follows standard label selector semantics; if present but empty, it selects all namespaces.

                            If podSelector is also set, then the NetworkPolicyPeer as a whole selects the pods matching podSelector in the namespaces selected by namespaceSelector. Otherwise it selects all pods in the namespaces selected by namespaceSelector.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        podSelector:
                          description: |-
                            podSelector is a label selector which selects pods. This field follows standard label selector semantics; if present but empty, it selects all pods.

                            If namespaceSelector is also set, then the NetworkPolicyPeer as a whole selects the pods matching podSelector in the Namespaces selected by NamespaceSelector. Otherwise it selects the pods matching podSelector in the policy's own namespace.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                      type: object
                    type: array
                type: object
              observers:
                default: 0
                description: The number of members that serve clients but do not vote.
                format: int32
                maximum: 32.0
                minimum: 0.0
                type: integer
              paused:
                default: false
                description: >-
                  While true, the operator changes nothing but status, and so renews no
                  certificate either.
                type: boolean
              placement:
                default:
                  nodeSpread: Preferred
                  zones: []
                description: Where members run.
                properties:
                  nodeSpread:
                    default: Preferred
                    description: >-
                      Whether members only avoid sharing a node, or stay unscheduled rather than
                      share one.
                    enum:
                    - Preferred
                    - Required
                    type: string
                  zones:
                    default: []
                    description: |-
                      Values of the node label `topology.kubernetes.io/zone`. Members are assigned to them round-robin, so with two
                      zones the first holds the majority and the leader. If empty, members are spread over the zones that have nodes.
                    items:
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    maxItems: 7
                    type: array
                    x-kubernetes-validations:
                    - message: name each zone once
                      rule: self.all(a, self.exists_one(b, a == b))
                type: object
              pod:
                default:
                  annotations: {}
                  imagePullSecrets: []
                  labels: {}
                  nodeSelector: {}
                  securityContext:
                    fsGroup: 65532
                    runAsGroup: 65532
                    runAsUser: 65532
                  tolerations: []
                description: Options for the members' pods. Changing one replaces the pods one at a time.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Extra annotations. The operator's own take precedence.
                    type: object
                  imagePullSecrets:
                    default: []
                    description: Secrets with which to pull the image.
                    items:
                      description: >-
                        LocalObjectReference contains enough information to let you locate the
                        referenced object inside the same namespace.
                      properties:
                        name:
                          description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Extra labels. The operator's own take precedence.
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Labels that a member's node must have.
                    type: object
                  priorityClassName:
                    description: The pods' priority class.
                    nullable: true
                    type: string
                  securityContext:
                    default:
                      fsGroup: 65532
                      runAsGroup: 65532
                      runAsUser: 65532
                    description: |-
                      The identity that members run under. On OpenShift, the default gives way to the namespace's own ids. Write `{}`
                      to set none.
                    properties:
                      fsGroup:
                        description: The group that is given the volume.
                        format: int64
                        minimum: 0.0
                        nullable: true
                        type: integer
                      runAsGroup:
                        description: The primary group id.
                        format: int64
                        minimum: 0.0
                        nullable: true
                        type: integer
                      runAsUser:
                        description: The user id, which cannot be root's.
                        format: int64
                        minimum: 1.0
                        nullable: true
                        type: integer
                    type: object
                  serviceAccountName:
                    description: >-
                      The pods' service account. Members need no permissions, and its token is not
                      mounted.
                    nullable: true
                    type: string
                  tolerations:
                    default: []
                    description: Taints that members tolerate.
                    items:
                      description: >-
                        The pod this Toleration is attached to tolerates any taint that matches the
                        triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: >-
                            Effect indicates the taint effect to match. Empty means match all taint
                            effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: >-
                            Key is the taint key that the toleration applies to. Empty means match all
                            taint keys. If the key is empty, operator must be Exists; this combination means to
                            match all values and all keys.
                          type: string
                        operator:
                          description: >-
                            Operator represents a key's relationship to the value. Valid operators are
                            Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                            that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: >-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                            default, it is not set, which means tolerate the taint forever (do not evict). Zero
                            and negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: >-
                            Value is the taint value the toleration matches to. If the operator is Exists,
                            the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                type: object
              progressDeadlineSeconds:
                default: 600
                description: >-
                  How long a member may take to be scheduled and to start before that counts as a
                  failure, in seconds.
                format: int32
                minimum: 1.0
                type: integer
              replicas:
                default: 3
                description: "The number of voting members: 1, 3, 5 or 7."
                format: int32
                type: integer
                x-kubernetes-validations:
                - message: "replicas must be odd: an even number of voters survives no more failures than one fewer, and needs a larger quorum"
                  rule: self % 2 == 1
                - message: replicas must be 1, 3, 5 or 7; add observers for read capacity
                  rule: self >= 1 && self <= 7
              resources:
                default:
                  limits:
                    memory: 512Mi
                  requests:
                    cpu: 100m
                    memory: 512Mi
                description: >-
                  Each member's compute resources. The memory limit is its budget; keep the
                  request equal to it.
                properties:
                  limits:
                    additionalProperties:
                      description: |-
                        Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.

                        The serialization format is:

                        ``` <quantity>        ::= <signedNumber><suffix>

                        	(Note that <suffix> may be empty, from the "" case in <decimalSI>.)

                        <digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= "+" | "-" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei

                        	(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)

                        <decimalSI>       ::= m | "" | k | M | G | T | P | E

                        	(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)

                        <decimalExponent> ::= "e" <signedNumber> | "E" <signedNumber> ```

                        No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.

                        When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.

                        Before serializing, Quantity will be put in "canonical form". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:

                        - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.

                        The sign will be omitted unless the number is negative.

                        Examples:

                        - 1.5 will be serialized as "1500m" - 1.5Gi will be serialized as "1536Mi"

                        Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.

                        Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)

                        This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation.
                      x-kubernetes-int-or-string: true
                    description: The most that it may use.
                    nullable: true
                    type: object
                  requests:
                    additionalProperties:
                      description: |-
                        Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.

                        The serialization format is:

                        ``` <quantity>        ::= <signedNumber><suffix>

                        	(Note that <suffix> may be empty, from the "" case in <decimalSI>.)

                        <digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= "+" | "-" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei

                        	(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)

                        <decimalSI>       ::= m | "" | k | M | G | T | P | E

                        	(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)

                        <decimalExponent> ::= "e" <signedNumber> | "E" <signedNumber> ```

                        No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.

                        When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.

                        Before serializing, Quantity will be put in "canonical form". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:

                        - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.

                        The sign will be omitted unless the number is negative.

                        Examples:

                        - 1.5 will be serialized as "1500m" - 1.5Gi will be serialized as "1536Mi"

                        Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.

                        Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)

                        This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation.
                      x-kubernetes-int-or-string: true
                    description: What is reserved for the member.
                    nullable: true
                    type: object
                type: object
              restoreFrom:
                description: |-
                  The data that a new ensemble starts with. Once the ensemble exists this has no effect, so it may stay in the
                  manifest.
                nullable: true
                properties:
                  apache:
                    description: |-
                      The files of a stopped Apache ZooKeeper server, preferably the last leader. Sessions carry over. Writes that
                      these files lack are lost.
                    nullable: true
                    properties:
                      data:
                        description: ZooKeeper's `dataDir`.
                        properties:
                          claimName:
                            description: >-
                              A claim in this namespace, which is mounted read-only. The first member's zone
                              must be able to reach it.
                            minLength: 1
                            type: string
                          path:
                            default: ""
                            description: The directory on that volume which holds `version-2`.
                            maxLength: 1024
                            type: string
                        required:
                        - claimName
                        type: object
                      log:
                        description: Its `dataLogDir`, if it has one.
                        nullable: true
                        properties:
                          claimName:
                            description: >-
                              A claim in this namespace, which is mounted read-only. The first member's zone
                              must be able to reach it.
                            minLength: 1
                            type: string
                          path:
                            default: ""
                            description: The directory on that volume which holds `version-2`.
                            maxLength: 1024
                            type: string
                        required:
                        - claimName
                        type: object
                    required:
                    - data
                    type: object
                  backup:
                    description: >-
                      A backup, or a moment in the archived log. Sessions and their ephemeral nodes
                      are not restored.
                    nullable: true
                    properties:
                      cluster:
                        description: >-
                          The cluster that was backed up, as `NAMESPACE/NAME`. Needed if the store holds
                          several.
                        maxLength: 256
                        minLength: 1
                        nullable: true
                        type: string
                      id:
                        description: One backup's id. With neither `time` nor `zxid`, the log after it is left out.
                        maxLength: 128
                        minLength: 1
                        nullable: true
                        type: string
                      store:
                        description: Where the backups are.
                        properties:
                          account:
                            description: >-
                              The storage account of an `az://` container. It is needed unless the
                              credentials' Secret names it.
                            nullable: true
                            pattern: ^[a-z0-9]{3,24}$
                            type: string
                          allowUnencrypted:
                            default: false
                            description: Whether to read objects that were written before there was a key.
                            type: boolean
                          caSecretName:
                            description: >-
                              A Secret whose `ca.crt` signs the store's certificate, if no public authority
                              does.
                            minLength: 1
                            nullable: true
                            type: string
                          credentialsSecretName:
                            description: |-
                              A Secret whose keys are the store's variables, such as `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. Without
                              it, the pod's identity is used.
                            minLength: 1
                            nullable: true
                            type: string
                          encryptionSecretName:
                            description: >-
                              A Secret whose `keys` holds encryption keys, one to a line. The first encrypts,
                              and any decrypts.
                            minLength: 1
                            nullable: true
                            type: string
                          endpoint:
                            description: >-
                              The address of an S3-compatible store other than Amazon's, or of Azure storage
                              outside the public cloud.
                            maxLength: 1024
                            nullable: true
                            pattern: ^https?://[^@\s]+$
                            type: string
                          region:
                            description: The region of an S3 bucket.
                            maxLength: 64
                            nullable: true
                            type: string
                          serviceAccountName:
                            description: The service account of the pods that access the store. Members never access it.
                            minLength: 1
                            nullable: true
                            type: string
                          url:
                            description: "`s3://BUCKET/PREFIX`, `gs://BUCKET/PREFIX` or `az://CONTAINER/PREFIX`."
                            maxLength: 1024
                            pattern: ^(s3|gs|az)://[^/@\s]+(/\S*)?$
                            type: string
                        required:
                        - url
                        type: object
                      time:
                        description: >-
                          The moment to restore to, such as `2026-03-01T14:01:30Z`. Without it, all that
                          is archived.
                        format: date-time
                        nullable: true
                        type: string
                      zxid:
                        description: The last entry to restore, such as `"0x100000a2c"`.
                        nullable: true
                        pattern: ^0x[0-9a-f]{1,16}$
                        type: string
                    required:
                    - store
                    type: object
                    x-kubernetes-validations:
                    - message: give either time or zxid
                      rule: "!(has(self.time) && has(self.zxid))"
                type: object
                x-kubernetes-validations:
                - message: give either backup or apache
                  rule: has(self.backup) != has(self.apache)
              service:
                default:
                  annotations: {}
                  type: ClusterIP
                description: The Service for clients.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Its annotations, such as those of a load balancer.
                    type: object
                  host:
                    description: |-
                      The name or address under which clients outside Kubernetes reach it. Without it, that of its load balancer, or
                      of the members' nodes.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  type:
                    default: ClusterIP
                    description: How it is exposed.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
              settings:
                default:
                  audit: true
                  failureTimeoutMs: 1000
                  fourLetterWords:
                  - ruok
                  - srvr
                  - stat
                  - mntr
                  initLimit: 10
                  logFormat: Text
                  maxClientCnxns: 1000
                  syncLimit: 5
                  tickTime: 2000
                description: The members' settings. Changing one restarts them in place, one at a time.
                properties:
                  audit:
                    default: true
                    description: Whether members write the audit trail, as JSON lines on standard output.
                    type: boolean
                  failureTimeoutMs:
                    default: 1000
                    description: How long a leader may be silent before it is replaced, in milliseconds.
                    format: int32
                    maximum: 60000.0
                    minimum: 100.0
                    type: integer
                  fourLetterWords:
                    default:
                    - ruok
                    - srvr
                    - stat
                    - mntr
                    description: >-
                      The four-letter words that members answer, to anyone who reaches a client port.
                      `*` means all.
                    items:
                      pattern: ^([a-z]{4}|\*)$
                      type: string
                    maxItems: 32
                    type: array
                  initLimit:
                    default: 10
                    description: The ticks that a follower that is catching up may make no progress.
                    format: int32
                    maximum: 10000.0
                    minimum: 1.0
                    type: integer
                  logFormat:
                    default: Text
                    description: The form of the members' logs.
                    enum:
                    - Text
                    - Json
                    type: string
                  maxClientCnxns:
                    default: 1000
                    description: The connections that one member accepts from one address. 0 means no limit.
                    format: int32
                    minimum: 0.0
                    type: integer
                  maxSessionTimeout:
                    description: >-
                      The longest session timeout that is granted, in milliseconds. Without it, 20
                      ticks.
                    format: int32
                    minimum: 200.0
                    nullable: true
                    type: integer
                  minSessionTimeout:
                    description: >-
                      The shortest session timeout that is granted, in milliseconds. Without it, 2
                      ticks.
                    format: int32
                    minimum: 200.0
                    nullable: true
                    type: integer
                  syncLimit:
                    default: 5
                    description: The ticks that a follower may take to acknowledge a proposal.
                    format: int32
                    maximum: 10000.0
                    minimum: 1.0
                    type: integer
                  tickTime:
                    default: 2000
                    description: The length of a tick, in milliseconds.
                    format: int32
                    maximum: 60000.0
                    minimum: 100.0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: >-
                    minSessionTimeout (2 ticks unless set) must not exceed maxSessionTimeout (20
                    ticks unless set)
                  rule: "(has(self.minSessionTimeout) ? self.minSessionTimeout : 2 * self.tickTime) <= (has(self.maxSessionTimeout) ? self.maxSessionTimeout : 20 * self.tickTime)"
              storage:
                default:
                  size: 10Gi
                  whenDeleted: Retain
                description: Each member's volume.
                properties:
                  className:
                    description: >-
                      The storage class of volumes that are not yet bound. Without it, the cluster's
                      default class.
                    nullable: true
                    type: string
                  size:
                    default: 10Gi
                    description: |-
                      Its size. Raising it grows existing volumes, if their class allows. Lowering it shrinks none, but does correct
                      a growth that has not finished.
                    maxLength: 16
                    pattern: ^[1-9][0-9]{0,5}(\.[0-9]{1,3})?(M|Mi|G|Gi|T|Ti)$
                    type: string
                  whenDeleted:
                    default: Retain
                    description: What happens to the volumes and generated Secrets when this resource is deleted.
                    enum:
                    - Retain
                    - Delete
                    type: string
                type: object
              tenants:
                default:
                  adoptableRoots: []
                  claimablePrincipals: []
                  namespaces: []
                description: Who may claim a root with a CoordinationTenant, and on what terms.
                properties:
                  adoptableRoots:
                    default: []
                    description: Roots that a new tenant may claim although they hold data already.
                    items:
                      maxLength: 256
                      pattern: ^(/[A-Za-z0-9_][-A-Za-z0-9_.]*)+$
                      type: string
                    maxItems: 256
                    type: array
                  allowAnonymous:
                    description: |-
                      Whether clients that are neither a tenant nor a user are served once the cluster has a tenant. If unset, they are
                      not, unless the first release created the cluster.
                    nullable: true
                    type: boolean
                  claimablePrincipals:
                    default: []
                    description: |-
                      The Kerberos principals that tenants may be bound to, written as the tenants write them. Taking one away unbinds
                      it.
                    items:
                      properties:
                        namespace:
                          description: The namespace whose tenants may claim it.
                          maxLength: 63
                          minLength: 1
                          type: string
                        principal:
                          description: "`NAME@REALM`, `NAME/HOST@REALM` or `NAME/*@REALM`."
                          maxLength: 512
                          pattern: ^[^/@*]+(/([^/@*]+|\*))?@[^/@*]+$
                          type: string
                      required:
                      - namespace
                      - principal
                      type: object
                    maxItems: 1024
                    type: array
                    x-kubernetes-list-map-keys:
                    - principal
                    x-kubernetes-list-type: map
                  defaultLimits:
                    description: |-
                      The limits of a tenant that sets none. A measure that is left out has a built-in value, and 0 means no limit. If
                      this is unset, a cluster that the first release created has none.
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
                  maxLimits:
                    description: >-
                      The most that any tenant gets, whatever it asks for. Built-in values apply as
                      for `defaultLimits`.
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
                  namespaces:
                    default: []
                    description: |-
                      Namespaces that may claim tenants, besides the cluster's own. `*` means all. Taking one away revokes its
                      tenants' access, and keeps their data.
                    items:
                      maxLength: 63
                      pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                      type: string
                    maxItems: 1024
                    type: array
                type: object
              tls:
                default:
                  caLifetimeSeconds: 315360000
                  certificateLifetimeSeconds: 7776000
                  clients:
                    mode: Disabled
                    trustDelaySeconds: 3600
                  extraNames: []
                description: >-
                  Certificates. Members always use mutual TLS among themselves and with the
                  operator.
                properties:
                  caLifetimeSeconds:
                    default: 315360000
                    description: The lifetime of the operator's authority. It is replaced after two thirds of it.
                    format: int32
                    minimum: 120.0
                    type: integer
                  certificateLifetimeSeconds:
                    default: 7776000
                    description: >-
                      The lifetime of a certificate that the operator issues. It is renewed after two
                      thirds of it.
                    format: int32
                    minimum: 60.0
                    type: integer
                  clients:
                    default:
                      mode: Disabled
                      trustDelaySeconds: 3600
                    description: TLS between clients and members.
                    properties:
                      caSecretName:
                        description: >-
                          A Secret whose `ca.crt` signs clients' certificates, which then give `x509`
                          identities.
                        minLength: 1
                        nullable: true
                        type: string
                      mode:
                        default: Disabled
                        description: "`Optional` adds TLS on port 2281, and `Required` also closes port 2181."
                        enum:
                        - Disabled
                        - Optional
                        - Required
                        type: string
                      secretName:
                        description: >-
                          A Secret with the `tls.crt` and `tls.key` shown to clients. Without it, the
                          members' own certificate.
                        minLength: 1
                        nullable: true
                        type: string
                      trustDelaySeconds:
                        default: 3600
                        description: >-
                          How long a new authority is published in the ConfigMap `NAME-ca` before clients
                          are shown a certificate from it.
                        format: int32
                        minimum: 0.0
                        type: integer
                    type: object
                  extraNames:
                    default: []
                    description: Further DNS names and IP addresses for the certificate that the operator issues.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                  secretName:
                    description: |-
                      A Secret with `tls.crt`, `tls.key` and `ca.crt`, used in place of the operator's own authority. The certificate
                      must name `*.NAME-peers.NAMESPACE.svc` and allow both server and client authentication.
                    minLength: 1
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: "a certificate cannot outlive its authority: raise caLifetimeSeconds"
                  rule: self.certificateLifetimeSeconds <= self.caLifetimeSeconds
            type: object
            x-kubernetes-validations:
            - message: "memberServices opens the cluster to the outside: set tls.clients.mode and access.requireAuthentication, or else memberServices.allowInsecure"
              rule: "!has(self.memberServices) || self.memberServices.allowInsecure || (self.tls.clients.mode != 'Disabled' && self.access.requireAuthentication)"
            - message: give either migrateFrom or restoreFrom
              rule: "!has(self.migrateFrom) || !has(self.restoreFrom)"
            - message: >-
                Apache cannot enforce access.requireAuthentication, access.users or
                access.paths while it leads; add them after the cut-over
              rule: "!has(self.migrateFrom) || self.migrateFrom.phase == 'CutOver' || (!self.access.requireAuthentication && size(self.access.users) == 0 && size(self.access.paths) == 0)"
          status:
            description: >-
              The state that the operator last observed. It can be rebuilt, so it needs no
              backup.
            nullable: true
            properties:
              backup:
                description: >-
                  The last backup, the last successful drill, and the moments that can be
                  restored to.
                nullable: true
                properties:
                  lastBackup:
                    description: The newest backup.
                    nullable: true
                    properties:
                      bytes:
                        description: Its size before compression.
                        format: int64
                        type: integer
                      id:
                        description: Its id in the store.
                        type: string
                      nodes:
                        description: The nodes in it.
                        format: int64
                        type: integer
                      time:
                        description: The time of the state that it holds.
                        type: string
                      zxid:
                        description: Its last entry.
                        type: string
                    required:
                    - bytes
                    - id
                    - nodes
                    - time
                    - zxid
                    type: object
                  lastProven:
                    description: When a drill last restored a backup.
                    nullable: true
                    type: string
                  recoverableFrom:
                    description: The start of the newest period in which every moment can be restored.
                    nullable: true
                    type: string
                  recoverableUntil:
                    description: Its end. Absent while the log is archived as it is written.
                    nullable: true
                    type: string
                type: object
              backupFolder:
                description: |-
                  The folder of the store that backups go to. It is the ensemble's id, unless the volumes have been restored.
                  Absent while backups are on hold.
                nullable: true
                type: string
              certificates:
                description: The certificates that members are given.
                nullable: true
                properties:
                  authorities:
                    description: The SHA-256 of each authority that members trust.
                    items:
                      type: string
                    type: array
                  certificate:
                    description: The SHA-256 of the members' certificate.
                    type: string
                  expires:
                    description: When it expires.
                    type: string
                required:
                - authorities
                - certificate
                - expires
                type: object
              conditions:
                default: []
                description: |-
                  `Ready`, `Available`, `MembersServing`, `Progressing`, `FaultTolerant`, `ZoneTolerant`, `MemoryAvailable`,
                  `AccessSynced`, `CertificatesSynced`, `StorageSynced`, `RolesSynced`, `Exposed`, `BackedUp` and `Migrated`.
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
              connectString:
                description: Where clients connect.
                nullable: true
                type: string
              defaultImage:
                description: >-
                  The operator's image when this resource was created, which members run unless
                  `spec.image` is set.
                nullable: true
                type: string
              ensemble:
                description: >-
                  The ensemble's id. A recovery changes it, and a copy in another namespace gets
                  its own.
                nullable: true
                type: string
              externalConnectString:
                description: Where clients outside Kubernetes connect. It names the TLS port if there is one.
                nullable: true
                type: string
              featureLevel:
                description: >-
                  The ensemble's feature level. A release that does not support it cannot open
                  the members' volumes.
                format: int32
                nullable: true
                type: integer
              leader:
                description: The leader's pod.
                nullable: true
                type: string
              members:
                default: []
                description: The members.
                items:
                  properties:
                    highestFeatureLevel:
                      description: The highest feature level that it supports, which `spec.featureLevel` caps.
                      format: int32
                      nullable: true
                      type: integer
                    id:
                      description: Its id, as in `server.N`.
                      format: int64
                      type: integer
                    message:
                      description: What is wrong with it.
                      nullable: true
                      type: string
                    node:
                      description: The node that it runs on.
                      nullable: true
                      type: string
                    pod:
                      description: Its pod.
                      type: string
                    ready:
                      description: Whether it serves and has caught up with the leader.
                      type: boolean
                    role:
                      description: Its role in the ensemble.
                      enum:
                      - Voter
                      - Observer
                      - Joining
                      type: string
                    state:
                      description: "`Leading`, `Following`, `Observing`, `Synchronising`, `Looking`, or `Unknown` if it does not answer."
                      type: string
                    upToDate:
                      description: Whether its pod matches the spec.
                      type: boolean
                    zone:
                      description: The zone of its node.
                      nullable: true
                      type: string
                  required:
                  - id
                  - pod
                  - ready
                  - role
                  - state
                  - upToDate
                  type: object
                type: array
              migration:
                description: >-
                  Where the move from Apache ZooKeeper stands. The condition `Migrated` says what
                  happens next.
                nullable: true
                properties:
                  guessableSessions:
                    description: |-
                      Sessions whose password can be guessed, as Apache's can. Those that begin after the cut-over get strong ones.
                      From 20 on, the count is rounded down to its first digit.
                    format: int64
                    nullable: true
                    type: integer
                  lagSeconds:
                    description: >-
                      How far the members may be behind Apache, in whole seconds. 0 means less than
                      one.
                    format: int64
                    nullable: true
                    type: integer
                  phase:
                    description: |-
                      `Loading` until the tree is copied, then `Following`, `Detached` while there is no link to Apache's leader,
                      `Aborted`, or `Leading` once the cut-over is committed.
                    type: string
                  servers:
                    default: []
                    description: Apache's servers, as the leader sees them.
                    items:
                      properties:
                        address:
                          description: Its host and client port.
                          type: string
                        clientHosts:
                          default: []
                          description: Up to ten of their hosts, if Apache allows the four-letter word `cons`.
                          items:
                            type: string
                          type: array
                        clients:
                          description: Its clients, rounded as `guessableSessions` is.
                          format: int64
                          nullable: true
                          type: integer
                        state:
                          description: "`Leader`, `Follower`, `Observer`, `Standalone`, `NotServing`, `Stopped`, or `Unreachable`, which proves nothing."
                          type: string
                      required:
                      - address
                      - state
                      type: object
                    type: array
                required:
                - phase
                type: object
              nextStep:
                description: >-
                  What the operator does next, or why it waits. Absent when there is nothing to
                  do.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              readyMembers:
                default: 0
                description: >-
                  The number of members, observers included, that serve and have caught up with
                  the leader.
                format: int32
                type: integer
              recovery:
                description: What a forced recovery would keep. Present only while quorum is lost.
                nullable: true
                properties:
                  approval:
                    description: >-
                      The value of the annotation `quorate.dev/approve-recovery` that approves
                      exactly this recovery.
                    type: string
                  lost:
                    description: The members that would be treated as lost for good.
                    items:
                      format: int64
                      type: integer
                    type: array
                  member:
                    description: The survivor whose history would be kept.
                    format: int64
                    type: integer
                  survivors:
                    description: The members that answer and hold history.
                    items:
                      properties:
                        id:
                          description: Its id.
                          format: int64
                          type: integer
                        zone:
                          description: Its zone.
                          nullable: true
                          type: string
                        zxid:
                          description: The end of its log.
                          type: string
                      required:
                      - id
                      - zxid
                      type: object
                    type: array
                  zxid:
                    description: The end of that history. Later writes would be lost.
                    type: string
                required:
                - approval
                - lost
                - member
                - survivors
                - zxid
                type: object
              replicas:
                default: 0
                description: The number of voters in the ensemble.
                format: int32
                type: integer
              selector:
                description: The label selector of the voters' pods.
                nullable: true
                type: string
              tenantPolicy:
                description: The terms for tenants, with the built-in values filled in.
                nullable: true
                properties:
                  allowAnonymous:
                    description: Whether clients that are neither a tenant nor a user are served beside tenants.
                    type: boolean
                  defaultLimits:
                    description: The limits of a tenant that sets none.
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
                  maxLimits:
                    description: The most that any tenant gets.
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
                required:
                - allowAnonymous
                - defaultLimits
                - maxLimits
                type: object
              version:
                description: The releases that members run.
                nullable: true
                type: string
              zones:
                default: []
                description: The zones in which voters run.
                items:
                  properties:
                    name:
                      description: The zone.
                      type: string
                    survivable:
                      description: Whether the ready voters elsewhere make a quorum.
                      type: boolean
                    voters:
                      description: The voters that run there.
                      format: int32
                      type: integer
                  required:
                  - name
                  - survivable
                  - voters
                  type: object
                type: array
            type: object
        required:
        - spec
        title: CoordinationCluster
        type: object
        x-kubernetes-validations:
        - message: "the name becomes part of DNS names: use at most 40 lower-case letters, digits and hyphens, beginning with a letter"
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')
        - message: migrateFrom cannot be added to a cluster that has been founded; create a new one
          rule: "!has(self.spec.migrateFrom) || has(oldSelf.spec.migrateFrom) || !has(oldSelf.status) || !has(oldSelf.status.ensemble)"
        - message: >-
            migrateFrom must stay until the cut-over; to go back to Apache, set its phase
            to Abort and delete the cluster
          rule: >-
            has(self.spec.migrateFrom) || !has(oldSelf.spec.migrateFrom) ||
            !has(oldSelf.status) || !has(oldSelf.status.migration) || oldSelf.status.migration.phase in
            ['Loading', 'Leading']
        - message: >-
            the cut-over is committed, and was the point of no return; the only way back to
            Apache is an export, which needs a stop
          rule: "!has(self.spec.migrateFrom) || !has(oldSelf.spec.migrateFrom) || !has(oldSelf.status) || !has(oldSelf.status.migration) || oldSelf.status.migration.phase != 'Leading' || self.spec.migrateFrom.phase in ['CutOver', oldSelf.spec.migrateFrom.phase]"
        - message: migrateFrom.statefulSet.name cannot change once Apache's tree has been copied
          rule: "!has(self.spec.migrateFrom) || !has(oldSelf.spec.migrateFrom) || !has(oldSelf.status) || !has(oldSelf.status.migration) || oldSelf.status.migration.phase == 'Loading' || (has(self.spec.migrateFrom.statefulSet) ? self.spec.migrateFrom.statefulSet.name : '') == (has(oldSelf.spec.migrateFrom.statefulSet) ? oldSelf.spec.migrateFrom.statefulSet.name : '')"
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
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
---
# Generated from operator/src/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: coordinationbackups.quorate.dev
spec:
  group: quorate.dev
  names:
    kind: CoordinationBackup
    plural: coordinationbackups
    singular: coordinationbackup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.backup.id
      name: Backup
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Takes one backup of a CoordinationCluster, or drills one, and records the
          outcome. Deleting it deletes no backup.
        properties:
          spec:
            description: The backup or drill to run, once.
            properties:
              action:
                default: Backup
                description: "`Drill` restores the newest backup into scratch space and compares digests."
                enum:
                - Backup
                - Drill
                type: string
              cluster:
                description: A CoordinationCluster in this namespace that has `spec.backup`.
                maxLength: 40
                minLength: 1
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
            required:
            - cluster
            type: object
            x-kubernetes-validations:
            - message: a backup happens once; make another CoordinationBackup
              rule: self == oldSelf
          status:
            description: Its outcome.
            nullable: true
            properties:
              backup:
                description: The backup that was taken, or that the drill restored.
                nullable: true
                properties:
                  bytes:
                    description: Its size before compression.
                    format: int64
                    type: integer
                  id:
                    description: Its id in the store.
                    type: string
                  nodes:
                    description: The nodes in it.
                    format: int64
                    type: integer
                  time:
                    description: The time of the state that it holds.
                    type: string
                  zxid:
                    description: Its last entry.
                    type: string
                required:
                - bytes
                - id
                - nodes
                - time
                - zxid
                type: object
              conditions:
                default: []
                description: "`Ready`, which holds once it has succeeded."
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
              message:
                description: What it waits for, or why it failed.
                nullable: true
                type: string
              phase:
                description: How far it has got. `Succeeded` and `Failed` are final.
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                type: string
            required:
            - phase
            type: object
        required:
        - spec
        title: CoordinationBackup
        type: object
        x-kubernetes-validations:
        - message: "the name becomes a Job's: use at most 63 lower-case letters, digits and hyphens"
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
---
# Generated from operator/src/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: coordinationrestores.quorate.dev
spec:
  group: quorate.dev
  names:
    kind: CoordinationRestore
    plural: coordinationrestores
    singular: coordinationrestore
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.path
      name: Path
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.plan.toChange
      name: Changes
      type: integer
    - jsonPath: .status.made
      name: Made
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Compares one subtree of a CoordinationCluster with its backups and, once
          approved, puts it back. Deleting it undoes nothing.
        properties:
          spec:
            description: The subtree to put back, once. Only `approval` can be changed.
            properties:
              approval:
                description: |-
                  Nothing is changed without it. The value of `status.approval` approves exactly the plan shown. This resource's
                  `metadata.uid` approves whatever differs, for an hour after its creation. Neither holds for a resource that is
                  created again or copied.
                maxLength: 128
                nullable: true
                type: string
              cluster:
                description: >-
                  A CoordinationCluster in this namespace that has `spec.backup`. Only its own
                  backups are read.
                maxLength: 40
                minLength: 1
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
              path:
                description: The top of the subtree, as a full path with any chroot.
                maxLength: 4096
                pattern: ^(/|(/[^/\x00-\x1f]+)+)$
                type: string
              revertNewer:
                default: false
                description: >-
                  Whether to also undo what was changed or created in the subtree since that
                  moment.
                type: boolean
              to:
                description: The moment whose state is put back.
                properties:
                  backup:
                    description: >-
                      The id of the backup to start from. With neither `time` nor `zxid`, the log
                      after it is left out.
                    maxLength: 128
                    minLength: 1
                    nullable: true
                    type: string
                  time:
                    description: A time by the leader's clock, such as `2026-03-01T14:01:30Z`.
                    format: date-time
                    maxLength: 64
                    nullable: true
                    type: string
                  zxid:
                    description: The last entry to include, such as `"0x100000a2c"`.
                    maxLength: 18
                    nullable: true
                    pattern: ^0x[0-9a-f]{1,16}$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give time, zxid or backup
                  rule: has(self.time) || has(self.zxid) || has(self.backup)
                - message: give either time or zxid
                  rule: "!(has(self.time) && has(self.zxid))"
            required:
            - cluster
            - path
            - to
            type: object
            x-kubernetes-validations:
            - message: >-
                a restore happens once, and only its approval can be changed; make another
                CoordinationRestore
              rule: >-
                self.cluster == oldSelf.cluster && self.path == oldSelf.path && self.to ==
                oldSelf.to && self.revertNewer == oldSelf.revertNewer
          status:
            description: Its progress and outcome. It names paths, and holds no node's data.
            nullable: true
            properties:
              approval:
                description: The value of `spec.approval` that approves this plan.
                nullable: true
                type: string
              conditions:
                default: []
                description: "`Ready`, which holds once it has succeeded."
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
              failure:
                description: The kind of failure.
                enum:
                - Invalid
                - Unreachable
                - NotAllowed
                - NotFound
                - Conflict
                - OutcomeUnknown
                - Other
                - null
                nullable: true
                type: string
              job:
                description: The latest Job. Its log lists every node of the plan.
                nullable: true
                type: string
              made:
                description: The number of changes that are known to have been made.
                format: int64
                nullable: true
                type: integer
              message:
                description: What it is doing or waiting for, or why it failed.
                nullable: true
                type: string
              phase:
                description: How far it has got. `Succeeded` and `Failed` are final.
                enum:
                - Pending
                - Planning
                - AwaitingApproval
                - Running
                - Succeeded
                - Failed
                type: string
              plan:
                description: How the subtree differed when it was last compared.
                nullable: true
                properties:
                  backup:
                    description: The backup that was read.
                    type: string
                  id:
                    description: A digest of the changes.
                    type: string
                  kept:
                    description: The number of nodes that differ and are left as they are.
                    format: int64
                    type: integer
                  nodes:
                    description: The first few changes, and then the nodes that are kept.
                    items:
                      properties:
                        action:
                          description: "`create`, `set`, `setAcl` or `delete`; or for a node that is kept, `keepChanged`, `keepCreated` or `keepInUse`."
                          type: string
                        bytes:
                          description: The length of the data that is written.
                          format: int64
                          nullable: true
                          type: integer
                        path:
                          description: Its path.
                          type: string
                      required:
                      - action
                      - path
                      type: object
                    type: array
                  toChange:
                    description: The number of changes.
                    format: int64
                    type: integer
                  unchanged:
                    description: The number of nodes that do not differ.
                    format: int64
                    type: integer
                  zxid:
                    description: The last entry of the state that is put back.
                    type: string
                required:
                - backup
                - id
                - kept
                - nodes
                - toChange
                - unchanged
                - zxid
                type: object
              writerUid:
                description: The UID of the one Job that may make changes.
                nullable: true
                type: string
            required:
            - phase
            type: object
        required:
        - spec
        title: CoordinationRestore
        type: object
    served: true
    storage: true
    subresources:
      status: {}
