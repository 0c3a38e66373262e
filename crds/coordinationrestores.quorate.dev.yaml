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
