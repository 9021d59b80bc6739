# Written by `cargo xtask gen`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdmembers.quorate.io
spec:
  group: quorate.io
  names:
    categories:
    - quorate
    kind: EtcdMember
    plural: etcdmembers
    singular: etcdmember
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .spec.identity.memberID
      name: ID
      type: string
    - jsonPath: .spec.voter
      name: Voter
      type: boolean
    - jsonPath: .spec.template.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Provisioned")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One member of an EtcdCluster. It owns nothing, so deleting it stops no Pod and
          deletes no volume.
        properties:
          spec:
            description: The cluster controller writes every field but `decommission`.
            properties:
              additionalMetadata:
                default: {}
                description: >-
                  Labels and annotations for every object created for the cluster. Changing them
                  restarts nothing.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations to add.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a valid annotation name
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9][-.a-z0-9]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    - message: must not set quorate.io/*
                      rule: self.all(key, !key.startsWith('quorate.io/'))
                  labels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels to add.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a valid label name
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9][-.a-z0-9]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    - message: must not set quorate.io/* or app.kubernetes.io/name, which selectors use
                      rule: self.all(key, !key.startsWith('quorate.io/') && key != 'app.kubernetes.io/name')
                type: object
              cannotFollow:
                description: |-
                  A hash of the placement rules that the member's volume cannot follow. The member is replaced while the
                  cluster has those rules.
                nullable: true
                type: string
              clusterRef:
                description: The `EtcdCluster` that it belongs to.
                properties:
                  name:
                    description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              decommission:
                default: false
                description: Set this to have the member replaced by a new one.
                type: boolean
              identity:
                description: Identifies the data that a member holds. The IDs are set once it has joined.
                properties:
                  clusterID:
                    description: etcd's ID of the cluster, in hex.
                    maxLength: 16
                    nullable: true
                    pattern: ^[0-9a-fA-F]{1,16}$
                    type: string
                  clusterToken:
                    description: The cluster's `status.clusterToken` when the member was created.
                    type: string
                  incarnation:
                    description: Which bootstrap or recovery of the cluster its data is from.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  memberID:
                    description: etcd's ID of the member, in hex.
                    maxLength: 16
                    nullable: true
                    pattern: ^[0-9a-fA-F]{1,16}$
                    type: string
                required:
                - clusterToken
                - incarnation
                type: object
              intent:
                default: Run
                description: |-
                  What the member controller should do with a member. `Reserve` creates only its address, `Run` runs it and
                  `Sleep` stops its Pod. The rest are for members that have left etcd: `Retire` keeps the claim permanently,
                  `AwaitReplacement` keeps it until a new member votes, and `Discard` deletes it.
                enum:
                - Reserve
                - Run
                - Sleep
                - Retire
                - AwaitReplacement
                - Discard
                type: string
              join:
                description: "How the member enters the cluster. If unset, the member is sealed: it can start only on its existing data."
                nullable: true
                properties:
                  apartFrom:
                    description: >-
                      While members are replaced in turn, those that will stay. The new Pod prefers
                      other nodes and zones than theirs.
                    items:
                      type: string
                    type: array
                  founding:
                    description: >-
                      True if the member bootstraps a new cluster with the others listed. Otherwise
                      it joins them.
                    type: boolean
                  initialCluster:
                    description: etcd's `--initial-cluster`.
                    type: string
                required:
                - founding
                - initialCluster
                type: object
              layout:
                description: |-
                  A member's object names, paths and addresses. They are stored and never derived again, because an adopted member
                  can differ in all of them.
                properties:
                  claimName:
                    description: The name of the claim that holds its data.
                    type: string
                  dataPath:
                    description: etcd's data directory, relative to the root of the volume.
                    type: string
                  domain:
                    description: >-
                      The DNS domain in the name of the member's Pod. If unset, the name ends at
                      `svc`.
                    nullable: true
                    type: string
                  peerService:
                    description: The member's own Service, if its peer URL names one.
                    nullable: true
                    type: string
                  peerTLSSecret:
                    description: |-
                      The Secret with its peer certificate. If this is unset and the peer URL is https, etcd uses self-signed
                      certificates.
                    nullable: true
                    type: string
                  peerURL:
                    description: Where the other members reach it.
                    type: string
                  podName:
                    description: The name of its Pod.
                    type: string
                  runAsUser:
                    description: The user that etcd runs as.
                    format: int64
                    type: integer
                  subdomain:
                    description: The headless Service that gives the Pod its DNS name.
                    type: string
                required:
                - claimName
                - dataPath
                - peerURL
                - podName
                - runAsUser
                - subdomain
                type: object
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              nextTemplate:
                description: |-
                  The template that the member is about to get. The member controller dry-runs a Pod of it, and reports the
                  result in `status.dryRun`.
                nullable: true
                properties:
                  affinity:
                    description: Copied from the cluster's spec.
                    nullable: true
                    properties:
                      nodeAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                preference:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - preference
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            properties:
                              nodeSelectorTerms:
                                items:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                type: array
                            required:
                            - nodeSelectorTerms
                            type: object
                        type: object
                      podAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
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
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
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
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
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
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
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
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                      podAntiAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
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
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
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
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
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
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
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
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                    type: object
                  args:
                    description: Flags for etcd beyond those that the layout implies.
                    items:
                      type: string
                    type: array
                  authTokenSecret:
                    description: The Secret with the keys that sign tokens.
                    nullable: true
                    type: string
                  edition:
                    description: The version of Quorate's Pod spec, from the cluster's `status.defaults`.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  image:
                    description: The image, with its tag or digest.
                    type: string
                  imagePullSecrets:
                    description: Copied from the cluster's spec.
                    items:
                      properties:
                        name:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  memoryVolume:
                    description: The size of the data volume, when that is in memory and so part of the Pod.
                    maxLength: 32
                    minimum: 0.0
                    nullable: true
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Copied from the cluster's spec.
                    type: object
                  podTemplate:
                    description: The cluster's `spec.podTemplate`, as JSON.
                    nullable: true
                    type: string
                  priorityClassName:
                    description: Copied from the cluster's spec.
                    nullable: true
                    type: string
                  resources:
                    default: {}
                    description: The requests and limits of the data store's container.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 32
                          minimum: 0.0
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        description: As in a container, and written as `requests` are.
                        maxProperties: 8
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be a resource, such as cpu or memory
                          rule: >-
                            self.all(name,
                            name.matches('^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$'))
                      requests:
                        additionalProperties:
                          maxLength: 32
                          minimum: 0.0
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        description: "As in a container. Write a fraction as `500m` or `\"0.5\"`: a CRD cannot take a bare `0.5`."
                        maxProperties: 8
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be a resource, such as cpu or memory
                          rule: >-
                            self.all(name,
                            name.matches('^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$'))
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .requests
                      message: must not exceed the limits
                      rule: "!has(self.requests) || !has(self.limits) || self.requests.all(name, !(name in self.limits) || quantity(string(self.requests[name])).compareTo(quantity(string(self.limits[name]))) <= 0)"
                  tls:
                    description: >-
                      etcd reads its CAs only at start, so they are part of the Pod. A Pod therefore
                      shows exactly which CAs it trusts.
                    properties:
                      advertiseService:
                        description: >-
                          True if a member that has its own Service advertises that to clients, instead
                          of its Pod's name.
                        type: boolean
                      allowPlaintext:
                        description: True if the client port serves plain HTTP as well as TLS.
                        type: boolean
                      clientCA:
                        description: The CAs that clients' certificates must come from, as PEM.
                        nullable: true
                        type: string
                      peerCA:
                        description: >-
                          The CAs of the peers, as PEM. If unset, the CA has never been rotated, and the
                          one in the peers' Secret is used.
                        nullable: true
                        type: string
                      serverSecret:
                        description: >-
                          The Secret with the certificate for the client port. If unset, the port serves
                          plain HTTP.
                        nullable: true
                        type: string
                      tokenKey:
                        description: A hash of the managed key that signs clients' tokens, if the member uses one.
                        nullable: true
                        type: string
                    type: object
                  tolerations:
                    description: Copied from the cluster's spec.
                    items:
                      properties:
                        effect:
                          type: string
                        key:
                          type: string
                        operator:
                          type: string
                        tolerationSeconds:
                          format: int64
                          type: integer
                        value:
                          type: string
                      type: object
                    type: array
                  topologySpreadConstraints:
                    description: Copied from the cluster's spec, or the default constraints.
                    items:
                      properties:
                        labelSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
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
                              type: object
                          type: object
                        matchLabelKeys:
                          items:
                            type: string
                          type: array
                        maxSkew:
                          format: int32
                          type: integer
                        minDomains:
                          format: int32
                          type: integer
                        nodeAffinityPolicy:
                          type: string
                        nodeTaintsPolicy:
                          type: string
                        topologyKey:
                          type: string
                        whenUnsatisfiable:
                          type: string
                      required:
                      - maxSkew
                      - topologyKey
                      - whenUnsatisfiable
                      type: object
                    type: array
                  version:
                    description: The etcd release, which decides the flags and the probes.
                    maxLength: 32
                    type: string
                  walBytes:
                    description: The space for write-ahead log entries that the flags were derived from.
                    format: int64
                    nullable: true
                    type: integer
                required:
                - edition
                - image
                - version
                type: object
              seed:
                description: "While this is set the member does not start: its volume is prepared instead."
                nullable: true
                properties:
                  agentPodTemplate:
                    description: The cluster's `spec.agentPodTemplate`, as JSON.
                    nullable: true
                    type: string
                  backup:
                    description: >-
                      Which point of a backup to restore. With neither `time` nor `revision`, it is
                      the latest.
                    nullable: true
                    properties:
                      cluster:
                        description: |-
                          Whose backup to restore, if the folder holds several clusters': `<namespace>/<name>`, or the `EtcdCluster`'s
                          UID, of which eight characters are enough.
                        maxLength: 320
                        minLength: 1
                        nullable: true
                        type: string
                      revision:
                        description: etcd's revision.
                        format: int64
                        minimum: 1.0
                        nullable: true
                        type: integer
                      time:
                        description: A time in RFC 3339, such as `2027-01-02T15:04:05Z`.
                        format: date-time
                        nullable: true
                        pattern: >-
                          ^[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]{1,9})?([Zz]|[+-][01][0-9]:[0-5][0-9])$
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: must not have both time and revision
                      rule: "!has(self.time) || !has(self.revision)"
                  checksum:
                    description: The checksum that the snapshot's file must have.
                    nullable: true
                    type: string
                  confirmed:
                    description: >-
                      A point that the backup is known to have reached. A backup that now ends before
                      it has lost files.
                    nullable: true
                    properties:
                      revision:
                        description: etcd's revision.
                        format: int64
                        type: integer
                      time:
                        description: In RFC 3339.
                        format: date-time
                        type: string
                    required:
                    - revision
                    - time
                    type: object
                  decryptionSecret:
                    description: The Secret with the age private key.
                    nullable: true
                    type: string
                  revision:
                    description: |-
                      The revision to start from, with all earlier revisions compacted. For a survivor it is set in a second step,
                      once that is a one-member cluster.
                    format: int64
                    nullable: true
                    type: integer
                  rootSecret:
                    description: The Secret with the password that root is given in the restored data.
                    nullable: true
                    type: string
                  skipHashCheck:
                    description: The file may lack its SHA-256 trailer.
                    type: boolean
                  snapshot:
                    description: The file to restore, or with `backup`, the folder.
                    nullable: true
                    properties:
                      azure:
                        description: A container on Azure Blob Storage.
                        nullable: true
                        properties:
                          account:
                            description: The storage account.
                            pattern: ^[a-z0-9]{3,24}$
                            type: string
                          container:
                            description: The container, which must exist.
                            maxLength: 63
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9._]*$
                            type: string
                          credentialsSecretRef:
                            description: A Secret with `AZURE_STORAGE_ACCOUNT_KEY` or `AZURE_STORAGE_SAS_TOKEN`.
                            nullable: true
                            properties:
                              name:
                                description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                type: string
                            required:
                            - name
                            type: object
                            x-kubernetes-validations:
                            - message: must have a name
                              rule: has(self.name) && self.name.size() > 0
                          endpoint:
                            description: The service's URL, if it is not `https://<account>.blob.core.windows.net`.
                            maxLength: 512
                            nullable: true
                            pattern: ^https?://[^/@?# ]+(/[^@?# ]*)?$
                            type: string
                          key:
                            description: The prefix that snapshots go under, or the object to restore.
                            maxLength: 1024
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must not have .. as one of its parts
                              rule: "!self.matches('(^|/)[.][.](/|$)')"
                          proxy:
                            description: An HTTP proxy's URL.
                            maxLength: 512
                            nullable: true
                            pattern: ^https?://[^/@?# ]+(/[^@?# ]*)?$
                            type: string
                          serviceAccountName:
                            description: A ServiceAccount with a workload identity, in place of the Secret.
                            maxLength: 253
                            minLength: 1
                            nullable: true
                            type: string
                        required:
                        - account
                        - container
                        type: object
                        x-kubernetes-validations:
                        - message: must have exactly one of credentialsSecretRef and serviceAccountName
                          rule: has(self.credentialsSecretRef) != has(self.serviceAccountName)
                      compression:
                        description: >-
                          How to compress the files that are written here. A restore recognises the
                          format by itself.
                        enum:
                        - Zstd
                        - Gzip
                        - null
                        nullable: true
                        type: string
                      encryption:
                        description: >-
                          Encrypt the files that are written here with age. Only the holder of a private
                          key can read them.
                        nullable: true
                        properties:
                          recipients:
                            description: >-
                              Public keys, as `age-keygen` prints them. The private key of any one can
                              decrypt the files.
                            items:
                              maxLength: 2048
                              type: string
                            maxItems: 8
                            minItems: 1
                            type: array
                            x-kubernetes-validations:
                            - message: each must be an age public key, which starts with age1
                              rule: self.all(key, key.trim().startsWith('age1') && key.size() >= 62)
                        required:
                        - recipients
                        type: object
                      gcs:
                        description: A bucket on Google Cloud Storage.
                        nullable: true
                        properties:
                          bucket:
                            description: The bucket, which must exist.
                            maxLength: 222
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9._]*$
                            type: string
                          credentialsSecretRef:
                            description: A Secret with a Google service account's key as `key.json`.
                            nullable: true
                            properties:
                              name:
                                description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                type: string
                            required:
                            - name
                            type: object
                            x-kubernetes-validations:
                            - message: must have a name
                              rule: has(self.name) && self.name.size() > 0
                          endpoint:
                            description: The service's URL, if it is not `https://storage.googleapis.com`.
                            maxLength: 512
                            nullable: true
                            pattern: ^https?://[^/@?# ]+(/[^@?# ]*)?$
                            type: string
                          key:
                            description: The prefix that snapshots go under, or the object to restore.
                            maxLength: 1024
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must not have .. as one of its parts
                              rule: "!self.matches('(^|/)[.][.](/|$)')"
                          proxy:
                            description: An HTTP proxy's URL.
                            maxLength: 512
                            nullable: true
                            pattern: ^https?://[^/@?# ]+(/[^@?# ]*)?$
                            type: string
                          serviceAccountName:
                            description: A ServiceAccount with a workload identity, in place of the Secret.
                            maxLength: 253
                            minLength: 1
                            nullable: true
                            type: string
                        required:
                        - bucket
                        type: object
                        x-kubernetes-validations:
                        - message: must have exactly one of credentialsSecretRef and serviceAccountName
                          rule: has(self.credentialsSecretRef) != has(self.serviceAccountName)
                      pvc:
                        description: A PersistentVolumeClaim in the same namespace.
                        nullable: true
                        properties:
                          claimName:
                            description: The claim's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                          subPath:
                            description: >-
                              The folder that snapshots go in, which is created if it is missing, or the file
                              to restore.
                            maxLength: 1024
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must not have .. as one of its parts
                              rule: "!self.matches('(^|/)[.][.](/|$)')"
                        required:
                        - claimName
                        type: object
                      s3:
                        description: A bucket on S3 or an S3-compatible server.
                        nullable: true
                        properties:
                          bucket:
                            description: The bucket, which must exist.
                            maxLength: 255
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: must be the bucket's name alone; a path goes in key
                              rule: self.matches('^[A-Za-z0-9][-A-Za-z0-9._]*$')
                          credentialsSecretRef:
                            description: |-
                              A Secret with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. It may also have `AWS_SESSION_TOKEN`, and
                              `ca.crt` for an endpoint whose certificate is from a private CA.
                            nullable: true
                            properties:
                              name:
                                description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                type: string
                            required:
                            - name
                            type: object
                            x-kubernetes-validations:
                            - message: must have a name
                              rule: has(self.name) && self.name.size() > 0
                          endpoint:
                            description: |-
                              The server's URL, such as `https://s3.eu-west-1.amazonaws.com` or `http://minio.storage.svc:9000`. With no
                              scheme, it is https.
                            maxLength: 512
                            type: string
                            x-kubernetes-validations:
                            - message: must be an http or https URL with no user, password or query
                              rule: self.matches('^((?i)https?://)?[^/@?# ]*[^/@?# :](/[^@?# ]*)?$')
                          forcePathStyle:
                            description: |-
                              Whether the bucket goes in the URL's path rather than in its host name. If unset, path style is used for a
                              host with a port, with no dot, or with `.svc`. It is always used for an IP address, and for a bucket with
                              dots, capitals or underscores.
                            nullable: true
                            type: boolean
                          key:
                            description: The prefix that snapshots go under, or the object to restore.
                            maxLength: 1024
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must not have .. as one of its parts
                              rule: "!self.matches('(^|/)[.][.](/|$)')"
                          kmsKeyID:
                            description: A KMS key for the server to encrypt new files with (SSE-KMS).
                            maxLength: 2048
                            minLength: 1
                            nullable: true
                            type: string
                          proxy:
                            description: An HTTP proxy's URL.
                            maxLength: 512
                            nullable: true
                            pattern: ^https?://[^/@?# ]+(/[^@?# ]*)?$
                            type: string
                          region:
                            description: >-
                              The region. If unset, it is taken from an AWS endpoint's name, and is otherwise
                              `us-east-1`.
                            maxLength: 64
                            nullable: true
                            type: string
                          roleARN:
                            description: >-
                              A role to assume with the ServiceAccount's token. IRSA and EKS Pod Identity do
                              not need it.
                            maxLength: 2048
                            minLength: 1
                            nullable: true
                            type: string
                          serviceAccountName:
                            description: A ServiceAccount with a workload identity, in place of the Secret.
                            maxLength: 253
                            minLength: 1
                            nullable: true
                            type: string
                          stsEndpoint:
                            description: Where to assume the role, if not at AWS. This URL is also the token's audience.
                            maxLength: 512
                            nullable: true
                            pattern: ^https?://[^/@?# ]+(/[^@?# ]*)?$
                            type: string
                        required:
                        - bucket
                        - endpoint
                        type: object
                        x-kubernetes-validations:
                        - message: must have exactly one of credentialsSecretRef and serviceAccountName
                          rule: has(self.credentialsSecretRef) != has(self.serviceAccountName)
                        - message: must have serviceAccountName to use roleARN, and roleARN to use stsEndpoint
                          rule: "has(self.roleARN) ? has(self.serviceAccountName) : !has(self.stsEndpoint)"
                    type: object
                    x-kubernetes-validations:
                    - message: must have exactly one of s3, gcs, azure and pvc
                      rule: "[has(self.s3), has(self.gcs), has(self.azure), has(self.pvc)].exists_one(it, it)"
                type: object
              storage:
                default:
                  size: 8Gi
                description: Each member's volume.
                properties:
                  medium:
                    description: >-
                      Empty for a PersistentVolumeClaim, or `Memory` for a volume that lasts only as
                      long as its Pod.
                    enum:
                    - ""
                    - Memory
                    - null
                    nullable: true
                    type: string
                  size:
                    default: 8Gi
                    description: |-
                      At least 128Mi. A new volume gets at least 512Mi, half of which is for etcd's write-ahead log. Raising it
                      expands the claims. Lowering it replaces the members, one at a time.
                    maxLength: 32
                    minimum: 0.0
                    nullable: true
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity of at least 128Mi, such as 8Gi
                      rule: >-
                        isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('128Mi'))
                        >= 0
                  storageClassName:
                    description: >-
                      The StorageClass. If unset, the default class is used. Setting another replaces
                      the members, one at a time.
                    maxLength: 253
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of a StorageClass
                      rule: self.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
                type: object
                x-kubernetes-validations:
                - fieldPath: .storageClassName
                  message: cannot be set with medium Memory, which uses no claim
                  rule: self.?medium.orValue('') != 'Memory' || !has(self.storageClassName)
              template:
                description: The settings that can change only with a new Pod, with every default resolved.
                properties:
                  affinity:
                    description: Copied from the cluster's spec.
                    nullable: true
                    properties:
                      nodeAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                preference:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - preference
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            properties:
                              nodeSelectorTerms:
                                items:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                type: array
                            required:
                            - nodeSelectorTerms
                            type: object
                        type: object
                      podAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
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
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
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
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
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
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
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
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                      podAntiAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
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
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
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
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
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
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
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
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                    type: object
                  args:
                    description: Flags for etcd beyond those that the layout implies.
                    items:
                      type: string
                    type: array
                  authTokenSecret:
                    description: The Secret with the keys that sign tokens.
                    nullable: true
                    type: string
                  edition:
                    description: The version of Quorate's Pod spec, from the cluster's `status.defaults`.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  image:
                    description: The image, with its tag or digest.
                    type: string
                  imagePullSecrets:
                    description: Copied from the cluster's spec.
                    items:
                      properties:
                        name:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  memoryVolume:
                    description: The size of the data volume, when that is in memory and so part of the Pod.
                    maxLength: 32
                    minimum: 0.0
                    nullable: true
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Copied from the cluster's spec.
                    type: object
                  podTemplate:
                    description: The cluster's `spec.podTemplate`, as JSON.
                    nullable: true
                    type: string
                  priorityClassName:
                    description: Copied from the cluster's spec.
                    nullable: true
                    type: string
                  resources:
                    default: {}
                    description: The requests and limits of the data store's container.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 32
                          minimum: 0.0
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        description: As in a container, and written as `requests` are.
                        maxProperties: 8
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be a resource, such as cpu or memory
                          rule: >-
                            self.all(name,
                            name.matches('^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$'))
                      requests:
                        additionalProperties:
                          maxLength: 32
                          minimum: 0.0
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        description: "As in a container. Write a fraction as `500m` or `\"0.5\"`: a CRD cannot take a bare `0.5`."
                        maxProperties: 8
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be a resource, such as cpu or memory
                          rule: >-
                            self.all(name,
                            name.matches('^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$'))
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .requests
                      message: must not exceed the limits
                      rule: "!has(self.requests) || !has(self.limits) || self.requests.all(name, !(name in self.limits) || quantity(string(self.requests[name])).compareTo(quantity(string(self.limits[name]))) <= 0)"
                  tls:
                    description: >-
                      etcd reads its CAs only at start, so they are part of the Pod. A Pod therefore
                      shows exactly which CAs it trusts.
                    properties:
                      advertiseService:
                        description: >-
                          True if a member that has its own Service advertises that to clients, instead
                          of its Pod's name.
                        type: boolean
                      allowPlaintext:
                        description: True if the client port serves plain HTTP as well as TLS.
                        type: boolean
                      clientCA:
                        description: The CAs that clients' certificates must come from, as PEM.
                        nullable: true
                        type: string
                      peerCA:
                        description: >-
                          The CAs of the peers, as PEM. If unset, the CA has never been rotated, and the
                          one in the peers' Secret is used.
                        nullable: true
                        type: string
                      serverSecret:
                        description: >-
                          The Secret with the certificate for the client port. If unset, the port serves
                          plain HTTP.
                        nullable: true
                        type: string
                      tokenKey:
                        description: A hash of the managed key that signs clients' tokens, if the member uses one.
                        nullable: true
                        type: string
                    type: object
                  tolerations:
                    description: Copied from the cluster's spec.
                    items:
                      properties:
                        effect:
                          type: string
                        key:
                          type: string
                        operator:
                          type: string
                        tolerationSeconds:
                          format: int64
                          type: integer
                        value:
                          type: string
                      type: object
                    type: array
                  topologySpreadConstraints:
                    description: Copied from the cluster's spec, or the default constraints.
                    items:
                      properties:
                        labelSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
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
                              type: object
                          type: object
                        matchLabelKeys:
                          items:
                            type: string
                          type: array
                        maxSkew:
                          format: int32
                          type: integer
                        minDomains:
                          format: int32
                          type: integer
                        nodeAffinityPolicy:
                          type: string
                        nodeTaintsPolicy:
                          type: string
                        topologyKey:
                          type: string
                        whenUnsatisfiable:
                          type: string
                      required:
                      - maxSkew
                      - topologyKey
                      - whenUnsatisfiable
                      type: object
                    type: array
                  version:
                    description: The etcd release, which decides the flags and the probes.
                    maxLength: 32
                    type: string
                  walBytes:
                    description: The space for write-ahead log entries that the flags were derived from.
                    format: int64
                    nullable: true
                    type: integer
                required:
                - edition
                - image
                - version
                type: object
              voter:
                default: false
                description: True if etcd lists the member as a voter.
                type: boolean
            required:
            - clusterRef
            - identity
            - layout
            - template
            type: object
          status:
            description: The state of the member's Pod. The member's health is in its cluster's status.
            nullable: true
            properties:
              conditions:
                description: "`Provisioned`, which says nothing about health."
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
              dryRun:
                description: Whether the API server would create a Pod of `spec.nextTemplate`.
                nullable: true
                properties:
                  refusal:
                    description: Why it would not.
                    nullable: true
                    type: string
                  revision:
                    description: The revision of the template that was tried.
                    type: string
                required:
                - revision
                type: object
              observedGeneration:
                description: The `metadata.generation` that this status was written for.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: EtcdMember
        type: object
    served: true
    storage: true
    subresources:
      status: {}
