# Written by `cargo xtask gen`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: brokers.quorate.io
spec:
  group: quorate.io
  names:
    categories:
    - quorate
    kind: Broker
    plural: brokers
    singular: broker
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .status.nodeID
      name: ID
      type: integer
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Stable")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.podName
      name: Pod
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Stable")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "One Redpanda broker: a Pod and its claims. Deleting it while its cluster lives releases both."
        properties:
          spec:
            description: >-
              The desired state of one broker. A `BrokerCluster` writes it for its own
              Brokers.
            properties:
              admin:
                default:
                  port: 9644
                description: How to call the Admin API on the cluster's Pods. Changing it restarts nothing.
                properties:
                  credentialsSecretRef:
                    description: A Secret with a superuser's `username` and `password`.
                    nullable: true
                    properties:
                      name:
                        description: The name of an object in the same namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  port:
                    default: 9644
                    description: The Admin API's port.
                    format: uint16
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  tls:
                    description: Turns on TLS.
                    nullable: true
                    properties:
                      caSecretRef:
                        description: A Secret whose `ca.crt` verifies the brokers' certificates.
                        properties:
                          name:
                            description: The name of an object in the same namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      clientSecretRef:
                        description: >-
                          A Secret with the `tls.crt` and `tls.key` to present, if the brokers ask for a
                          client certificate.
                        nullable: true
                        properties:
                          name:
                            description: The name of an object in the same namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      serverName:
                        description: >-
                          The name to expect in every broker's certificate. Unset, it is
                          `<pod>.<subdomain>.<namespace>.svc`.
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        type: string
                    required:
                    - caSecretRef
                    type: object
                type: object
              clusterRef:
                description: >-
                  Brokers of one namespace that give the same name are one cluster. No
                  `BrokerCluster` need exist.
                properties:
                  name:
                    description: The name of an object in the same namespace.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              configChecksum:
                description: >-
                  Any text, such as a hash, that represents configuration which the Pod reads
                  only when it starts. A change makes the Pod outdated.
                maxLength: 128
                nullable: true
                type: string
              decommission:
                default: false
                description: >-
                  Moves the broker's data to the others, removes it from the cluster, and deletes
                  its Pod and claims.
                type: boolean
              networkIndex:
                description: >-
                  The number in the Pod's name, `<cluster>[-<pool>]-<networkIndex>`. It is not
                  the node ID.
                format: uint32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              podTemplate:
                description: The broker's Pod. Any change makes the Pod outdated.
                properties:
                  metadata:
                    default: {}
                    description: The Pod's labels and annotations.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for the Pod.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels for the Pod.
                        type: object
                    type: object
                  spec:
                    description: >-
                      A Pod's spec. Its hostname is the Pod's name, and its subdomain is the
                      cluster's unless set.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - spec
                type: object
              pool:
                description: The pool in the Pod's name, if any.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              restartConfigVersion:
                description: |-
                  The version of the cluster config that needs a restart. A Pod created with another is outdated. Unset
                  asks for no restart.
                format: int64
                nullable: true
                type: integer
              storage:
                description: The broker's claims. Their names cannot change.
                properties:
                  existingClaims:
                    default: []
                    description: Claims that the controller adopts, and never creates or replaces.
                    items:
                      properties:
                        name:
                          description: The claim's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        volume:
                          description: >-
                            The Pod's volume to back with it. Unset, the Pod template must name the claim
                            itself.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 8
                    type: array
                  volumeClaimTemplates:
                    default: []
                    description: Claims that the controller creates, or adopts if they exist.
                    items:
                      properties:
                        metadata:
                          description: The claim's name, labels and annotations.
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              description: Annotations for the claim.
                              type: object
                            labels:
                              additionalProperties:
                                type: string
                              description: Labels for the claim.
                              type: object
                            name:
                              description: The name of the Pod's volume. The claim is `<name>-<pod>`.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        spec:
                          description: >-
                            A PersistentVolumeClaim's spec. Raising its size expands the claim; other edits
                            are for new claims.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - metadata
                      - spec
                      type: object
                    maxItems: 8
                    type: array
                type: object
                x-kubernetes-validations:
                - message: "needs a volumeClaimTemplate or an existingClaim: without a claim, every restart loses the data"
                  rule: self.volumeClaimTemplates.size() + self.existingClaims.size() > 0
                - message: names a claim twice
                  rule: >-
                    self.volumeClaimTemplates.all(a, self.volumeClaimTemplates.exists_one(b,
                    a.metadata.name == b.metadata.name)) && self.existingClaims.all(a,
                    self.existingClaims.exists_one(b, a.name == b.name))
                - fieldPath: .volumeClaimTemplates
                  message: cannot be added, removed or renamed
                  rule: >-
                    self.volumeClaimTemplates.size() == oldSelf.volumeClaimTemplates.size() &&
                    self.volumeClaimTemplates.all(a, oldSelf.volumeClaimTemplates.exists(b,
                    a.metadata.name == b.metadata.name))
                - fieldPath: .existingClaims
                  message: cannot change
                  rule: self.existingClaims == oldSelf.existingClaims
            required:
            - clusterRef
            - networkIndex
            - podTemplate
            - storage
            type: object
            x-kubernetes-validations:
            - fieldPath: .pool
              message: cannot change
              rule: "has(self.pool) ? has(oldSelf.pool) && self.pool == oldSelf.pool : !has(oldSelf.pool)"
            - message: >-
                the Pod's name, <cluster>[-<pool>]-<networkIndex>, may have at most 63
                characters
              rule: "self.clusterRef.name.size() + (has(self.pool) ? self.pool.size() + 1 : 0) + string(self.networkIndex).size() < 63"
            - fieldPath: .clusterRef.name
              message: must start with a letter and have no dots, because it is part of host names
              rule: self.clusterRef.name.matches('^[a-z][-a-z0-9]*$')
          status:
            description: What is known of the broker, and what its controller has decided.
            nullable: true
            properties:
              checksum:
                description: What a roll grant must name.
                nullable: true
                type: string
              clusterUUID:
                description: >-
                  The cluster that the node's data belongs to. Answers from any other cluster are
                  ignored.
                nullable: true
                type: string
              conditions:
                description: "`Ready`, `PodScheduled`, `StorageBound`, `BrokerRegistered`, `ConfigSynced`, `Quiesced` and `Stable`."
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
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
              decommissionStarted:
                description: The controller has asked Redpanda to decommission the node, or is about to.
                type: boolean
              hookedPodUID:
                description: >-
                  An adopted Pod whose `preStop` hook may turn on maintenance mode, which the
                  controller turns off once the Pod is replaced.
                nullable: true
                type: string
              maintenanceNodeID:
                description: >-
                  The node that the controller put in maintenance mode. It leaves any other
                  node's maintenance mode alone.
                format: int32
                nullable: true
                type: integer
              needsGrant:
                description: Why a roll grant is wanted. It stays set for as long as the grant is needed.
                enum:
                - Outdated
                - Broken
                - DeadNode
                - null
                nullable: true
                type: string
              nodeID:
                description: Redpanda's ID of the node, once it has registered.
                format: int32
                nullable: true
                type: integer
              observedGeneration:
                description: The `metadata.generation` that this status was written for.
                format: int64
                nullable: true
                type: integer
              phase:
                default: Pending
                description: Where the broker is in its life. `Ready` says whether it serves.
                enum:
                - Pending
                - Provisioning
                - Running
                - Stuck
                - Decommissioning
                - Decommissioned
                type: string
              podName:
                description: Set while this Broker, and no other, has the right to the name.
                nullable: true
                type: string
              replacedNodeIDs:
                description: Nodes whose data is lost. Each is decommissioned once a new one has registered.
                items:
                  description: Redpanda's ID of a node.
                  format: int32
                  type: integer
                type: array
              unbinding:
                description: The Pod and claims that are being deleted because their node no longer exists.
                nullable: true
                properties:
                  claimUIDs:
                    description: The claims' UIDs.
                    items:
                      type: string
                    type: array
                  podUID:
                    description: The Pod's UID.
                    type: string
                required:
                - claimUIDs
                - podUID
                type: object
            type: object
        required:
        - spec
        title: Broker
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 63 characters, because it is a label's value
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
