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
