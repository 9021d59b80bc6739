# Written by `cargo xtask gen`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdclusters.quorate.io
spec:
  group: quorate.io
  names:
    categories:
    - quorate
    kind: EtcdCluster
    plural: etcdclusters
    singular: etcdcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.readyMembers
      name: Ready
      type: integer
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.leader
      name: Leader
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "An etcd cluster: one Pod and one volume for each member."
        properties:
          spec:
            description: The desired state of the cluster. Every field is optional.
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
              affinity:
                description: >-
                  As in a Pod. If it has a mistake, the roll stops at the first Pod, and status
                  says why.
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
              agentPodTemplate:
                description: >-
                  The same for the Pods that take, remove and restore snapshots. Their main
                  container is `agent`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              auth:
                description: etcd's own users and roles.
                nullable: true
                properties:
                  allowedNamespaces:
                    description: |-
                      Other namespaces whose `EtcdUser`s may use this cluster. Whoever can create one there can get access to any
                      key. Removing a namespace revokes its users.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 256
                    type: array
                  enabled:
                    description: >-
                      Whether clients must authenticate. Once this has been true, only `false` turns
                      authentication off.
                    type: boolean
                  rootCredentialsSecretRef:
                    description: A Secret with root's `password`. If unset, Quorate creates `<cluster>-root`.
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
                type: object
              backup:
                description: Scheduled snapshots and continuous backup. They need the snapshot controller.
                nullable: true
                properties:
                  continuous:
                    description: Store every change, so that the cluster can be restored to any moment.
                    nullable: true
                    properties:
                      interval:
                        description: How often new changes are written to the destination. The default is 5s.
                        maxLength: 32
                        nullable: true
                        pattern: ^([0-9]{1,9}[dhms])+$
                        type: string
                        x-kubernetes-validations:
                        - message: must be at least 1s
                          rule: self.matches('[1-9]')
                    type: object
                  destination:
                    description: The prefix or folder that the files go under.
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
                  keep:
                    description: >-
                      How many of the newest good scheduled snapshots to keep. With neither this nor
                      `retention`, all are kept.
                    format: uint32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  retention:
                    description: >-
                      Which backups to keep. A file is deleted once no rule keeps it. The newest
                      backup is always kept.
                    nullable: true
                    properties:
                      age:
                        description: >-
                          Keep everything from this long ago until now, such as `7d`. If only tiers are
                          set, a continuous backup keeps a day.
                        maxLength: 32
                        nullable: true
                        pattern: ^([0-9]{1,9}[dhms])+$
                        type: string
                        x-kubernetes-validations:
                        - message: must be at least 1s
                          rule: self.matches('[1-9]')
                      daily:
                        description: The same for days, in UTC.
                        format: uint32
                        minimum: 1.0
                        nullable: true
                        type: integer
                      hourly:
                        description: >-
                          Keep the last snapshot of each of this many hours. Hours without a snapshot do
                          not count.
                        format: uint32
                        minimum: 1.0
                        nullable: true
                        type: integer
                      weekly:
                        description: The same for weeks, which start on Monday.
                        format: uint32
                        minimum: 1.0
                        nullable: true
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: must have at least one of age, hourly, daily and weekly
                      rule: has(self.age) || has(self.hourly) || has(self.daily) || has(self.weekly)
                  schedule:
                    description: |-
                      When to take a snapshot: a cron expression in UTC, such as `0 */6 * * *` or `@daily`. With six fields, the
                      first is seconds.
                    maxLength: 256
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a cron expression in UTC, such as 0 */6 * * * or @daily
                      rule: self.matches('^ *(@[A-Za-z]+|[^ =]+( +[^ ]+){4,5}) *$')
                  verify:
                    description: >-
                      Restore the latest backup in a throwaway Pod on a schedule, and report the
                      result as `BackupVerified`.
                    nullable: true
                    properties:
                      decryptionSecretRef:
                        description: >-
                          A Secret with an age private key, for an encrypted backup. Only the throwaway
                          Pod gets it.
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
                      schedule:
                        description: A cron expression in UTC. The default is `@daily`.
                        maxLength: 256
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a cron expression in UTC, such as 0 */6 * * * or @daily
                          rule: self.matches('^ *(@[A-Za-z]+|[^ =]+( +[^ ]+){4,5}) *$')
                    type: object
                required:
                - destination
                type: object
                x-kubernetes-validations:
                - message: must have a schedule, or continuous, or both
                  rule: has(self.schedule) || has(self.continuous)
              bootstrap:
                description: The data that a new cluster starts with. If unset, it starts empty.
                nullable: true
                properties:
                  restore:
                    description: >-
                      Bootstrap the cluster from a snapshot or a backup. This happens only once, when
                      the cluster is created.
                    nullable: true
                    properties:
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
                      decryptionSecretRef:
                        description: A Secret with an age private key, for encrypted files.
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
                      skipHashCheck:
                        description: Accept a file that has no SHA-256 trailer, such as a copy of a member's `db`.
                        type: boolean
                      source:
                        description: |-
                          The snapshot's file: an `EtcdSnapshot`'s `status.artifact.location`, or one from etcdctl. With `backup`, it is
                          the backup's destination or folder.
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
                    required:
                    - source
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .source
                      message: must name the snapshot's file, in s3.key or pvc.subPath
                      rule: >-
                        has(self.backup) || self.source.?s3.?key.orValue('') != '' ||
                        self.source.?pvc.?subPath.orValue('') != ''
                type: object
              deletionPolicy:
                default: Retain
                description: |-
                  Whether the data claims and generated Secrets are deleted with the cluster. The value at the time of
                  deletion applies.
                enum:
                - Retain
                - Delete
                type: string
              expose:
                description: The Service `<cluster>-external`. Clients must need a certificate or a password.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: >-
                      Annotations for this Service only, such as those that make a load balancer
                      internal.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a valid annotation name
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9][-.a-z0-9]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    - message: must not set quorate.io/*
                      rule: self.all(key, !key.startsWith('quorate.io/'))
                  hosts:
                    description: |-
                      The DNS names and IP addresses that clients connect to. They are added to the members' certificate, unless
                      it comes from your own Secret. A managed certificate also gets the load balancer's address.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-validations:
                    - message: each entry must be a DNS name or an IP address, with no scheme or port
                      rule: >-
                        self.all(host, isIP(host) ||
                        host.matches('^([*][.])?([A-Za-z0-9]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?[.])*[A-Za-z]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?[.]?$'))
                  type:
                    default: LoadBalancer
                    description: The Service's type.
                    enum:
                    - LoadBalancer
                    - NodePort
                    type: string
                type: object
              externallyManagedMemberAddresses:
                description: >-
                  The hosts on which another tool runs the members, as static Pods. Quorate then
                  runs none itself.
                items:
                  maxLength: 64
                  type: string
                maxItems: 9
                nullable: true
                type: array
                x-kubernetes-validations:
                - message: each entry must be an IPv4 address, such as 10.0.0.1
                  rule: self.all(a, isIP(a) && ip(a).family() == 4 && ip.isCanonical(a))
                - message: >-
                    must not have a loopback, link-local, multicast, broadcast or unspecified
                    address
                  rule: self.all(a, !isIP(a) || ip(a).isGlobalUnicast())
                - message: must not have an address twice
                  rule: self.all(a, self.exists_one(b, a == b))
              image:
                description: |-
                  The image's repository, to which `:v<version>` is added. The default is
                  `gcr.io/etcd-development/etcd`. An image with a tag or digest is used as it is, and `version` must then name
                  the release in it. `etcd` must be on the image's `PATH`.
                maxLength: 512
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be an image reference such as example.com:5000/etcd, with or without a tag
                    or digest
                  rule: >-
                    self.matches('^(([a-zA-Z0-9.-]+|\\[[0-9a-fA-F:]+\\])(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*(:\\w[\\w.-]*)?(@[a-z0-9]+:[0-9a-f]{32,})?$')
              imagePullSecrets:
                description: >-
                  Pull secrets for the members' Pods, and for the Pods that take and restore
                  snapshots.
                items:
                  properties:
                    name:
                      type: string
                  required:
                  - name
                  type: object
                type: array
              maintenance:
                description: >-
                  Automatic defragmentation and recovery from a NOSPACE alarm. Both are on by
                  default, at any time.
                nullable: true
                properties:
                  defragment:
                    description: |-
                      Defragment a member that meets both `minReclaimable` and `minReclaimablePercent`, or that is at 80% of its
                      quota and can free 10%. The default is true.
                    nullable: true
                    type: boolean
                  minReclaimable:
                    description: The least space that defragmenting a member must free. The default is 100Mi.
                    maxLength: 32
                    minimum: 0.0
                    nullable: true
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity of at least 1Mi, such as 100Mi
                      rule: >-
                        isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('1Mi'))
                        >= 0
                  minReclaimablePercent:
                    description: >-
                      The least percentage of its database that defragmenting a member must free. The
                      default is 30.
                    format: uint8
                    maximum: 100.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  recoverSpace:
                    description: |-
                      On a NOSPACE alarm, compact, defragment, and disarm the alarm if that has freed enough space. The default is
                      true. Compacting drops all history, so it is skipped if the spec sets `autoCompactionRetention`.
                    nullable: true
                    type: boolean
                  windows:
                    description: |-
                      When rolls, defragmentation and CA rotation may run. If unset, they run at any time. Repairs, and anything
                      needed to avoid an outage, never wait.
                    items:
                      description: A recurring period.
                      properties:
                        duration:
                          description: How long it stays open, in `d`, `h`, `m` and `s`.
                          maxLength: 32
                          pattern: ^([0-9]{1,9}[dhms])+$
                          type: string
                          x-kubernetes-validations:
                          - message: must be at least 1m, in the units d, h, m and s
                            rule: self.matches('[1-9][0-9]*[dhm]|([6-9][0-9]|[1-9][0-9]{2,})s')
                        schedule:
                          description: When it opens, as a cron expression such as `0 2 * * SAT`.
                          maxLength: 256
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a cron expression of five fields, such as 0 2 * * SAT; its time zone
                              goes in timeZone
                            rule: self.matches('^ *(@[A-Za-z]+|[^ =]+( +[^ ]+){4}) *$')
                        timeZone:
                          description: A name from the IANA database, such as `Europe/Berlin`. The default is UTC.
                          maxLength: 64
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time zone such as Europe/Berlin
                            rule: >-
                              self.matches('^[A-Za-z]') && self != 'Local' &&
                              timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                      required:
                      - duration
                      - schedule
                      type: object
                    maxItems: 16
                    type: array
                type: object
              minReadySeconds:
                default: 10
                description: >-
                  How long a restarted member must have served before a roll continues with the
                  next.
                format: uint32
                maximum: 86400.0
                minimum: 0.0
                type: integer
              networkPolicy:
                description: >-
                  A NetworkPolicy that admits only the members themselves, Quorate's controllers,
                  and the peers listed here.
                nullable: true
                properties:
                  clients:
                    description: Who may connect to the client port, as in a NetworkPolicy's `from`.
                    items:
                      properties:
                        ipBlock:
                          properties:
                            cidr:
                              type: string
                            except:
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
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
                        podSelector:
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
                      type: object
                    maxItems: 64
                    type: array
                  scrapers:
                    description: Who may connect to the metrics port.
                    items:
                      properties:
                        ipBlock:
                          properties:
                            cidr:
                              type: string
                            except:
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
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
                        podSelector:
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
                      type: object
                    maxItems: 64
                    type: array
                type: object
              nodeSelector:
                additionalProperties:
                  type: string
                description: As in a Pod.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: each key must be a valid label name
                  rule: >-
                    self.all(key,
                    key.matches('^([a-z0-9][-.a-z0-9]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
              options:
                default: {}
                description: Settings of etcd itself.
                properties:
                  authTokenSecretRef:
                    description: |-
                      A Secret to mount at `/etc/etcd/token`, with the signing keys that `--auth-token` in `extraArgs` names. If
                      neither is set, Quorate manages a key.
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
                  autoCompactionMode:
                    description: >-
                      Whether `autoCompactionRetention` is a time or a number of revisions. The
                      default is `periodic`.
                    enum:
                    - periodic
                    - revision
                    - null
                    nullable: true
                    type: string
                  autoCompactionRetention:
                    description: |-
                      How much history to keep: a duration such as `30m`, a number of hours, or a number of revisions.
                      The default is `1h`, and `0` keeps everything. If this is set, that history is kept even under a NOSPACE alarm.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a whole number or a duration such as 30m or 1h30m
                      rule: string(self).matches('^([0-9]{1,9}|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  extraArgs:
                    description: >-
                      More flags for etcd, each `--name` or `--name=value`. They are passed as
                      written.
                    items:
                      maxLength: 1024
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-validations:
                    - message: each entry must be --name or --name=value
                      rule: self.all(arg, arg.matches('^--[a-z][-a-z0-9]*(=|$)'))
                    - message: >-
                        must not set a member's name, data, addresses, bootstrap or certificates, which
                        Quorate manages
                      rule: >-
                        self.all(arg,
                        !arg.matches('^--(name|data-dir|wal-dir|config-file|force-new-cluster[-a-z]*|discovery[-a-z]*|initial-(cluster|advertise)[-a-z]*|listen-[-a-z]*|advertise-client-urls|proxy[-a-z]*|(peer-)?((client-)?(cert|key)-file|trusted-ca-file|client-cert-auth|auto-tls)|(experimental-)?peer-skip-client-san-verification)(=|$)'))
                    - message: must not turn on the v2 API, whose data blocks upgrades
                      rule: >-
                        self.all(arg, !arg.matches('^--(experimental-)?enable-v2') || arg ==
                        '--enable-v2=false')
                  quotaBackendBytes:
                    description: |-
                      The database size at which etcd stops accepting writes. 0 means etcd's default, 2 GiB. If unset, a new
                      cluster gets up to two ninths of `storage.size`, and at most 8 GiB.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  snapshotCount:
                    description: |-
                      Committed transactions between raft snapshots. The default is the number of maximum-size requests that fit
                      both the volume and a quarter of the memory limit, and at most 10,000.
                    format: int64
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
                x-kubernetes-validations:
                - fieldPath: .autoCompactionRetention
                  message: must be a number of revisions when autoCompactionMode is revision
                  rule: >-
                    self.?autoCompactionMode.orValue('') != 'revision' ||
                    has(self.autoCompactionRetention) && string(self.autoCompactionRetention).matches('^[0-9]+$')
              podTemplate:
                description: |-
                  Part of a Pod template, merged over each member's Pod. Its main container is `etcd`. A change rolls the
                  cluster.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              priorityClassName:
                description: As in a Pod.
                maxLength: 253
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be the name of a PriorityClass
                  rule: self.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
              progressDeadlineSeconds:
                default: 600
                description: |-
                  How long one step may take before status reports it as stalled. A second is added for each 10 MiB of the
                  database. The step is still retried.
                format: uint32
                maximum: 2147483647.0
                minimum: 1.0
                type: integer
              replaceAfter:
                description: |-
                  Replace a member whose node has not been ready for this long, such as `30m`, and keep its claim. If unset, a
                  member is never replaced only because its node is down.
                maxLength: 32
                nullable: true
                pattern: ^([0-9]{1,9}[dhms])+$
                type: string
                x-kubernetes-validations:
                - message: must be at least 1m, in the units d, h, m and s
                  rule: self.matches('[1-9][0-9]*[dhm]|([6-9][0-9]|[1-9][0-9]{2,})s')
              replicas:
                default: 3
                description: Voting members, from 0 to 9. Zero stops every member and keeps every volume.
                format: uint8
                maximum: 9.0
                minimum: 0.0
                type: integer
              resources:
                default: {}
                description: |-
                  The etcd container's requests and limits. For a resource with neither, members request 50m of CPU or 128Mi
                  of memory. A change to CPU or memory alone resizes the Pods in place where it can.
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
                - fieldPath: .limits
                  message: memory must be at least 64Mi, or etcd cannot run
                  optionalOldSelf: true
                  rule: "!has(self.limits) || !('memory' in self.limits) || quantity(string(self.limits['memory'])).compareTo(quantity('64Mi')) >= 0 || (oldSelf.hasValue() && has(oldSelf.value().limits) && 'memory' in oldSelf.value().limits && oldSelf.value().limits['memory'] == self.limits['memory'])"
                - fieldPath: .limits
                  message: cpu must be at least 20m, or etcd cannot keep up its heartbeats
                  optionalOldSelf: true
                  rule: "!has(self.limits) || !('cpu' in self.limits) || quantity(string(self.limits['cpu'])).compareTo(quantity('20m')) >= 0 || (oldSelf.hasValue() && has(oldSelf.value().limits) && 'cpu' in oldSelf.value().limits && oldSelf.value().limits['cpu'] == self.limits['cpu'])"
              scaleDownPolicy:
                default: Newest
                description: >-
                  Which healthy follower is removed when `replicas` is lowered. A broken member
                  is always removed first.
                enum:
                - Newest
                - Oldest
                - Random
                type: string
              services:
                description: >-
                  Overrides the names of the cluster's Services, for example to keep those that
                  it had before it was adopted.
                nullable: true
                properties:
                  client:
                    description: The Service that clients connect to. The default is `<cluster>-client`.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  domain:
                    description: |-
                      The DNS domain, such as `cluster.local`, for certificates that have only fully qualified names. If unset,
                      names end at `svc`.
                    maxLength: 128
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  headless:
                    description: >-
                      The headless Service, which gives each Pod its DNS name. The default is the
                      cluster's name.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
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
              tls:
                description: >-
                  Transport security. Peers use mutual TLS, by default with a CA created for this
                  cluster only.
                nullable: true
                properties:
                  client:
                    description: |-
                      Where the certificates of the client port come from. The default is `managed`. If this field is unset, a new
                      cluster also gets `managed`, and an existing cluster keeps the TLS or plain HTTP that it has.
                    nullable: true
                    properties:
                      allowPlaintext:
                        description: >-
                          Also serve plain HTTP on the client port, while clients move to TLS or away
                          from it.
                        type: boolean
                      certManager:
                        description: Certificates that cert-manager issues.
                        nullable: true
                        properties:
                          operatorClientIssuerRef:
                            description: >-
                              Issues a client certificate for Quorate. If this is set, every client needs a
                              certificate.
                            nullable: true
                            properties:
                              group:
                                description: An external issuer's API group.
                                nullable: true
                                type: string
                              kind:
                                description: "`Issuer`, which is the default, `ClusterIssuer`, or an external issuer's kind."
                                nullable: true
                                type: string
                              name:
                                description: The issuer's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          serverIssuerRef:
                            description: Issues the members' server certificate.
                            properties:
                              group:
                                description: An external issuer's API group.
                                nullable: true
                                type: string
                              kind:
                                description: "`Issuer`, which is the default, `ClusterIssuer`, or an external issuer's kind."
                                nullable: true
                                type: string
                              name:
                                description: The issuer's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                        required:
                        - serverIssuerRef
                        type: object
                      managed:
                        description: >-
                          Certificates that Quorate issues, from a CA for this cluster only. Every client
                          needs a certificate.
                        nullable: true
                        properties:
                          caDuration:
                            description: |-
                              How long the CA lasts. It is rotated when a third of that time is left, which must be long enough for a
                              rolling restart. The default is 3650d.
                            maxLength: 32
                            nullable: true
                            pattern: ^([0-9]{1,9}[dhms])+$
                            type: string
                            x-kubernetes-validations:
                            - message: must be at least 10m, because a rotation rolls the members
                              rule: self.matches('[1-9][0-9]*[dh]|[1-9][0-9]+m|([6-9][0-9]{2}|[1-9][0-9]{3,})s')
                          caOverlap:
                            description: |-
                              How long the old CA is still trusted once a rotation has replaced the certificates. For a client CA that
                              Quorate created, the default is `duration`, so that no valid certificate is locked out. Otherwise it is 0s.
                            maxLength: 32
                            nullable: true
                            pattern: ^([0-9]{1,9}[dhms])+$
                            type: string
                          duration:
                            description: |-
                              How long a certificate lasts, in `d`, `h`, `m` and `s`. It is renewed when a third of that time is left. The
                              default is 365d.
                            maxLength: 32
                            nullable: true
                            pattern: ^([0-9]{1,9}[dhms])+$
                            type: string
                            x-kubernetes-validations:
                            - message: must be at least 1m
                              rule: self.matches('[1-9][0-9]*[dhm]|([6-9][0-9]|[1-9][0-9]{2,})s')
                        type: object
                      operatorClientSecretRef:
                        description: >-
                          A Secret with a client certificate for Quorate. If this is set, every client
                          needs a certificate.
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
                      plaintext:
                        description: >-
                          No TLS. Anyone who can reach a member can read, write and remove members,
                          unless `auth` is on.
                        nullable: true
                        type: object
                      serverSecretRef:
                        description: A Secret with the members' `tls.crt`, `tls.key` and `ca.crt`.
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
                    type: object
                    x-kubernetes-validations:
                    - message: takes only one of managed, serverSecretRef, certManager and plaintext
                      rule: "[has(self.managed), has(self.serverSecretRef), has(self.certManager), has(self.plaintext)].filter(set, set).size() <= 1"
                    - fieldPath: .operatorClientSecretRef
                      message: goes with serverSecretRef only
                      rule: "!has(self.operatorClientSecretRef) || has(self.serverSecretRef)"
                    - fieldPath: .allowPlaintext
                      message: is for a cluster with TLS; remove plaintext to start moving to it
                      rule: "!has(self.plaintext) || !self.?allowPlaintext.orValue(false)"
                  peer:
                    description: Where the peer certificate comes from. The default is `managed`.
                    nullable: true
                    properties:
                      certManager:
                        description: A certificate that cert-manager issues.
                        nullable: true
                        properties:
                          issuerRef:
                            description: Issues the peer certificate.
                            properties:
                              group:
                                description: An external issuer's API group.
                                nullable: true
                                type: string
                              kind:
                                description: "`Issuer`, which is the default, `ClusterIssuer`, or an external issuer's kind."
                                nullable: true
                                type: string
                              name:
                                description: The issuer's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                        required:
                        - issuerRef
                        type: object
                      managed:
                        description: Certificates that Quorate issues, from a CA for this cluster only.
                        nullable: true
                        properties:
                          caDuration:
                            description: |-
                              How long the CA lasts. It is rotated when a third of that time is left, which must be long enough for a
                              rolling restart. The default is 3650d.
                            maxLength: 32
                            nullable: true
                            pattern: ^([0-9]{1,9}[dhms])+$
                            type: string
                            x-kubernetes-validations:
                            - message: must be at least 10m, because a rotation rolls the members
                              rule: self.matches('[1-9][0-9]*[dh]|[1-9][0-9]+m|([6-9][0-9]{2}|[1-9][0-9]{3,})s')
                          caOverlap:
                            description: |-
                              How long the old CA is still trusted once a rotation has replaced the certificates. For a client CA that
                              Quorate created, the default is `duration`, so that no valid certificate is locked out. Otherwise it is 0s.
                            maxLength: 32
                            nullable: true
                            pattern: ^([0-9]{1,9}[dhms])+$
                            type: string
                          duration:
                            description: |-
                              How long a certificate lasts, in `d`, `h`, `m` and `s`. It is renewed when a third of that time is left. The
                              default is 365d.
                            maxLength: 32
                            nullable: true
                            pattern: ^([0-9]{1,9}[dhms])+$
                            type: string
                            x-kubernetes-validations:
                            - message: must be at least 1m
                              rule: self.matches('[1-9][0-9]*[dhm]|([6-9][0-9]|[1-9][0-9]{2,})s')
                        type: object
                      secretRef:
                        description: A Secret with `tls.crt`, `tls.key` and `ca.crt`.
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
                      unverified:
                        description: "For an adopted cluster whose peers do not verify certificates: `Plain` HTTP, or etcd's `AutoTLS`."
                        enum:
                        - Plain
                        - AutoTLS
                        - null
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: takes only one of managed, secretRef and certManager
                      rule: "[has(self.managed), has(self.secretRef), has(self.certManager)].filter(set, set).size() <= 1"
                    - fieldPath: .unverified
                      message: goes with no source of certificates
                      rule: "!has(self.unverified) || !(has(self.managed) || has(self.secretRef) || has(self.certManager))"
                type: object
              tolerations:
                description: As in a Pod.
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
                maxItems: 64
                type: array
                x-kubernetes-validations:
                - message: operator must be Equal or Exists
                  rule: self.all(t, t.?operator.orValue('') in ['', 'Equal', 'Exists', 'Lt', 'Gt'])
                - message: effect must be NoSchedule, PreferNoSchedule or NoExecute
                  rule: >-
                    self.all(t, t.?effect.orValue('') in ['', 'NoSchedule', 'PreferNoSchedule',
                    'NoExecute'])
              topologySpreadConstraints:
                description: >-
                  If unset, members are spread over nodes and zones where possible. An empty list
                  turns that off.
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
                maxItems: 64
                nullable: true
                type: array
                x-kubernetes-validations:
                - message: >-
                    each needs a maxSkew of at least 1, and whenUnsatisfiable DoNotSchedule or
                    ScheduleAnyway
                  rule: >-
                    self.all(c, c.maxSkew > 0 && c.whenUnsatisfiable in ['DoNotSchedule',
                    'ScheduleAnyway'])
              version:
                description: |-
                  The etcd release, 3.4 to 3.7, such as `3.6.4` or `v3.6.4`. If unset, a new cluster gets 3.6.17 and a running
                  one keeps its release. It can go up or down by one minor version at a time, but not down to 3.4.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a full etcd release from 3.4 to 3.7, such as 3.6.4 or v3.6.4
                  rule: self.matches('^v?3[.][4-7][.](0|[1-9][0-9]{0,3})$')
            type: object
            x-kubernetes-validations:
            - fieldPath: .expose
              message: >-
                is refused for a cluster that admits anonymous clients; turn auth on, or
                require client certificates and remove allowPlaintext
              rule: "!has(self.expose) || self.?auth.?enabled.orValue(false) || !has(self.?tls.client) || !has(self.tls.client.plaintext) && !self.tls.client.?allowPlaintext.orValue(false) && (has(self.tls.client.serverSecretRef) ? has(self.tls.client.operatorClientSecretRef) : !has(self.tls.client.certManager) || has(self.tls.client.certManager.operatorClientIssuerRef))"
            - fieldPath: .externallyManagedMemberAddresses
              message: cannot be used with expose, podTemplate or replaceAfter
              rule: "!has(self.externallyManagedMemberAddresses) || !(has(self.expose) || has(self.podTemplate) || has(self.replaceAfter))"
            - fieldPath: .externallyManagedMemberAddresses
              message: cannot be used with services, tls.peer.unverified or options.authTokenSecretRef
              rule: "!has(self.externallyManagedMemberAddresses) || !(has(self.services) || has(self.?tls.peer.unverified) || has(self.?options.authTokenSecretRef))"
            - fieldPath: .version
              message: >-
                is required when spec.image has a tag or digest, because etcd's flags differ by
                version
              rule: "!has(self.image) || has(self.version) || !self.image.matches('(@.*|:[^/]*)$')"
            - fieldPath: .replicas
              message: "cannot be 0 with storage.medium Memory: stopping every member would lose the data"
              rule: self.replicas > 0 || self.storage.?medium.orValue('') != 'Memory'
            - fieldPath: .auth.enabled
              message: >-
                cannot be removed while it is true; to open the cluster to anyone, set
                auth.enabled to false
              rule: has(self.?auth.enabled) || !oldSelf.?auth.?enabled.orValue(false)
            - fieldPath: .bootstrap.restore
              message: cannot be used with storage.medium Memory, which has no volume to restore into
              rule: "!has(self.?bootstrap.restore) || self.storage.?medium.orValue('') != 'Memory'"
            - fieldPath: .bootstrap.restore
              message: >-
                cannot be used with externally managed members, whose hosts Quorate cannot
                write to
              rule: "!has(self.?bootstrap.restore) || !has(self.externallyManagedMemberAddresses)"
            - fieldPath: .options.extraArgs
              message: >-
                cannot set --*-cert-allowed-* or --*-crl-file for externally managed members,
                whose configuration file would ignore them
              rule: "!has(self.externallyManagedMemberAddresses) || !has(self.?options.extraArgs) || self.options.extraArgs.all(arg, !arg.matches('^--(peer|client)-(cert-allowed-|crl-file)'))"
            - fieldPath: .replicas
              message: cannot be 0 with externally managed members, which Quorate cannot stop
              rule: "!has(self.externallyManagedMemberAddresses) || self.replicas > 0"
            - fieldPath: .externallyManagedMemberAddresses
              message: must have as many addresses as spec.replicas; change both together
              rule: "!has(self.externallyManagedMemberAddresses) || self.replicas == 0 || self.externallyManagedMemberAddresses.size() == self.replicas"
            - fieldPath: .externallyManagedMemberAddresses
              message: can be set only when the cluster is created
              rule: "!has(self.externallyManagedMemberAddresses) || has(oldSelf.externallyManagedMemberAddresses)"
            - fieldPath: .externallyManagedMemberAddresses
              message: >-
                cannot be removed, because Quorate cannot take over members that it did not
                place
              rule: >-
                has(self.externallyManagedMemberAddresses) ||
                !has(oldSelf.externallyManagedMemberAddresses)
          status:
            description: What the cluster controller has measured, and what it has decided.
            nullable: true
            properties:
              authEnabled:
                description: Whether etcd required credentials when it last served.
                nullable: true
                type: boolean
              backup:
                description: What the snapshot controller knows of the backup.
                nullable: true
                properties:
                  folder:
                    description: The URI of the continuous backup's folder.
                    nullable: true
                    type: string
                  missingUpTo:
                    description: >-
                      Set if the backup had reached this point, and its last files have since gone
                      missing.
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
                  ranges:
                    description: |-
                      What can be restored from that folder: the last eight ranges, oldest first. While the backup keeps up, the
                      end of the last one is updated once a minute.
                    items:
                      description: >-
                        Every revision from one point to another can be restored, and every time at
                        which the agent was following.
                      properties:
                        from:
                          description: A time, and the cluster's revision at that time.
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
                        to:
                          description: A time, and the cluster's revision at that time.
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
                      required:
                      - from
                      - to
                      type: object
                    type: array
                  verification:
                    description: The last verification that has finished. `BackupVerified` has its result.
                    nullable: true
                    properties:
                      hash:
                        description: >-
                          A hash of the destination and the decryption Secret's name. If those change,
                          the result no longer holds.
                        type: string
                      startedAt:
                        description: When it started.
                        format: date-time
                        type: string
                    required:
                    - hash
                    - startedAt
                    type: object
                type: object
              clusterID:
                description: >-
                  Set once the cluster has formed. Only an `EtcdRecovery` from a snapshot changes
                  it.
                maxLength: 16
                nullable: true
                pattern: ^[0-9a-fA-F]{1,16}$
                type: string
              clusterToken:
                description: >-
                  etcd's `--initial-cluster-token`. An `EtcdRecovery` must have it in its
                  `clusterToken`.
                nullable: true
                type: string
              conditions:
                description: |-
                  `Ready`, `Available`, `Progressing`, `Degraded`, `Secured`, `SpaceAvailable`, `FaultTolerant`, and with
                  `spec.backup`, `BackedUp` and `BackupVerified`.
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
              database:
                description: >-
                  The largest database among the members. It is updated only when it has changed
                  by 1% of the quota.
                nullable: true
                properties:
                  inUseBytes:
                    description: The size that it would have after defragmentation.
                    format: int64
                    type: integer
                  quotaBytes:
                    description: The size at which etcd stops accepting writes.
                    format: int64
                    type: integer
                  sizeBytes:
                    description: The size of its file, which is what counts against the quota.
                    format: int64
                    type: integer
                required:
                - inUseBytes
                - quotaBytes
                - sizeBytes
                type: object
              defaults:
                description: >-
                  The defaults that the cluster was created with, stored so that upgrading
                  Quorate restarts no member.
                nullable: true
                properties:
                  autoCompactionRetention:
                    description: Used if `spec.options.autoCompactionRetention` is unset.
                    type: string
                  clientTLS:
                    description: |-
                      Used if `spec.tls.client` is unset: managed TLS if true, and plain HTTP otherwise. It follows the spec, so
                      removing that field does not switch between TLS and plain HTTP.
                    type: boolean
                  foundedOn:
                    description: |-
                      The release that the cluster was bootstrapped on, if known. A cluster that may have run 3.4 needs an extra
                      roll when it upgrades to 3.6.
                    maxLength: 32
                    nullable: true
                    type: string
                  image:
                    description: Used if `spec.image` is unset.
                    type: string
                  podEdition:
                    description: |-
                      The version of Quorate's Pod spec that members get. It moves to the newest when every member has to restart
                      anyway.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  quotaBackendBytes:
                    description: |-
                      The quota, derived from the volume's size. After the volume grows, it is raised only when the space is
                      needed, because that requires a roll.
                    format: int64
                    nullable: true
                    type: integer
                  walBytes:
                    description: >-
                      The space on the volume for write-ahead log entries. `--snapshot-count` is
                      derived from it.
                    format: int64
                    nullable: true
                    type: integer
                required:
                - autoCompactionRetention
                - image
                - podEdition
                type: object
              deferred:
                description: The work that waits for a maintenance window.
                nullable: true
                properties:
                  until:
                    description: When the next window opens.
                    format: date-time
                    nullable: true
                    type: string
                  work:
                    description: What waits.
                    items:
                      enum:
                      - Roll
                      - CARotation
                      - Defragmentation
                      type: string
                    type: array
                required:
                - work
                type: object
              disruption:
                description: |-
                  The disruption slot: the one member that may be disrupted. It is stored by compare-and-swap before the
                  disruption starts.
                nullable: true
                properties:
                  kind:
                    description: What is being done to it.
                    enum:
                    - Restart
                    - ScaleDown
                    - Replace
                    - Defragment
                    type: string
                  member:
                    description: The member's name.
                    type: string
                  then:
                    description: The `intent` that a member gets once it has been removed.
                    enum:
                    - Reserve
                    - Run
                    - Sleep
                    - Retire
                    - AwaitReplacement
                    - Discard
                    - null
                    nullable: true
                    type: string
                required:
                - kind
                - member
                type: object
              founders:
                description: The members that bootstrap the cluster. Set only until it has formed.
                items:
                  type: string
                type: array
              incarnation:
                description: |-
                  How many times the membership has been created anew, by a bootstrap or a recovery. It tells older claims
                  from current ones.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              leader:
                description: The name of the leader.
                nullable: true
                type: string
              members:
                description: Each member, as measured.
                items:
                  description: One member, as measured.
                  properties:
                    behind:
                      description: >-
                        True if an externally managed member does not run the release or configuration
                        that is published for it.
                      type: boolean
                    id:
                      description: etcd's ID of the member, in hex.
                      maxLength: 16
                      nullable: true
                      pattern: ^[0-9a-fA-F]{1,16}$
                      type: string
                    message:
                      description: Why it is not serving.
                      nullable: true
                      type: string
                    name:
                      description: >-
                        The name of its `EtcdMember`, or `<cluster>-<address>` if it is externally
                        managed.
                      type: string
                    node:
                      description: The node that its Pod is on.
                      nullable: true
                      type: string
                    serving:
                      default: false
                      description: True if it has just served a linearizable read.
                      type: boolean
                    version:
                      description: The release that it reports.
                      maxLength: 32
                      nullable: true
                      type: string
                    voter:
                      default: false
                      description: True for a voting member, and false for a learner.
                      type: boolean
                    zone:
                      description: That node's zone, if it has one and the controller may read Nodes.
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                type: array
              nextSerial:
                description: The number in the next member's name. No number is used twice.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              observedGeneration:
                description: The `metadata.generation` that this status was written for.
                format: int64
                nullable: true
                type: integer
              readyMembers:
                default: 0
                description: The number of voters that have just served a linearizable read.
                format: uint8
                maximum: 255.0
                minimum: 0.0
                type: integer
              recovery:
                description: >-
                  The recovery that the cluster is carrying out. It is stored before anything
                  happens, so that it can be resumed.
                nullable: true
                properties:
                  displaced:
                    description: >-
                      An earlier recovery that had gone too far to be undone. It resumes if the
                      recovery that replaced it is cancelled.
                    nullable: true
                    properties:
                      member:
                        description: The member that it starts from.
                        nullable: true
                        type: string
                      name:
                        description: Its `EtcdRecovery`'s name.
                        type: string
                      seed:
                        description: >-
                          The data to prepare a member's volume with. Without a snapshot, the member's
                          own data becomes a one-member cluster.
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
                      stage:
                        description: The stage that it had reached.
                        enum:
                        - Rebuilding
                        - Stopping
                        - Seeding
                        - Starting
                        - Growing
                        type: string
                    required:
                    - name
                    - stage
                    type: object
                  generation:
                    description: Its generation when the recovery started.
                    format: int64
                    type: integer
                  keptClaims:
                    description: The old members' claims.
                    items:
                      type: string
                    type: array
                  mayLose:
                    description: Which acknowledged writes the recovered cluster may lack.
                    type: string
                  member:
                    description: >-
                      The member that the new cluster starts from, unless all the old members are
                      kept.
                    nullable: true
                    type: string
                  name:
                    description: The `EtcdRecovery`'s name.
                    type: string
                  seed:
                    description: >-
                      The data to prepare a member's volume with. Without a snapshot, the member's
                      own data becomes a one-member cluster.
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
                  stage:
                    description: |-
                      `Rebuilding` recreates the `EtcdMember` objects. `Stopping` stops the old members before a survivor is forced
                      into a new cluster, and `Seeding` prepares the first member's volume. From `Starting` on, the cluster is in its
                      new incarnation.
                    enum:
                    - Rebuilding
                    - Stopping
                    - Seeding
                    - Starting
                    - Growing
                    type: string
                  uid:
                    description: Its UID.
                    type: string
                required:
                - generation
                - mayLose
                - name
                - stage
                - uid
                type: object
              reservation:
                description: |-
                  The one Pod that a user or another tool may delete or evict. Only the admission guard writes this, and no
                  controller starts a disruption while it lasts. The guard and the controller compare-and-swap the same object, so
                  only one of them succeeds.
                nullable: true
                properties:
                  expires:
                    description: >-
                      When the reservation ends. By then, the cluster's health shows whether the Pod
                      was deleted.
                    format: date-time
                    type: string
                  pod:
                    description: The Pod's name.
                    type: string
                  podUID:
                    description: The Pod's UID, which tells it from a later Pod of the same name.
                    type: string
                required:
                - expires
                - pod
                - podUID
                type: object
              restoredFrom:
                description: The snapshot or backup that the cluster was bootstrapped from.
                nullable: true
                type: string
              roll:
                description: |-
                  `Started` while the cluster counts towards the controller's `maxConcurrentRolls`, and `Queued` while it
                  waits for other clusters' rolls to finish.
                enum:
                - Queued
                - Started
                - null
                nullable: true
                type: string
              selector:
                description: Selects the cluster's Pods.
                nullable: true
                type: string
              step:
                description: The step in progress. `progressDeadlineSeconds` applies to it.
                nullable: true
                properties:
                  member:
                    description: The member or broker that it is about.
                    nullable: true
                    type: string
                  reason:
                    description: The step, named by its reason in the `Progressing` condition.
                    type: string
                  since:
                    description: When it began.
                    format: date-time
                    type: string
                required:
                - reason
                - since
                type: object
              suggestedRecovery:
                description: >-
                  The recovery that would lose the least data, while the cluster is down. Quorate
                  never starts it by itself.
                nullable: true
                properties:
                  from:
                    description: What to recover from.
                    enum:
                    - Volumes
                    - Survivor
                    - Snapshot
                    - Backup
                    type: string
                  snapshot:
                    description: The `EtcdSnapshot` to restore. Unset if Quorate knows of no snapshot.
                    nullable: true
                    type: string
                required:
                - from
                type: object
              version:
                description: The lowest release among the voters, as of the last time that they all answered.
                maxLength: 32
                nullable: true
                type: string
              volume:
                description: >-
                  The fullest volume among the members. It is updated only when it has changed by
                  2% of the capacity.
                nullable: true
                properties:
                  capacityBytes:
                    description: The used space plus the free space.
                    format: int64
                    type: integer
                  measured:
                    default: false
                    description: |-
                      True if the figures come from the file system. Otherwise they are estimated from the sizes of the claim and
                      the database.
                    type: boolean
                  usedBytes:
                    description: The space used by the database, the write-ahead log and any other files.
                    format: int64
                    type: integer
                required:
                - capacityBytes
                - usedBytes
                type: object
            type: object
        required:
        - spec
        title: EtcdCluster
        type: object
        x-kubernetes-validations:
        - message: >-
            metadata.name may have at most 52 characters, because it is part of Service
            names
          rule: self.metadata.name.size() <= 52
        - message: >-
            metadata.name must start with a letter and have no dots, because it is part of
            Service names
          rule: self.metadata.name.matches('^[a-z][-a-z0-9]*$')
        - fieldPath: .spec.version
          message: must be within one minor version of status.version; go through each one in turn
          rule: "!has(self.spec.version) || !has(oldSelf.status) || !has(oldSelf.status.version) || has(oldSelf.spec.version) && self.spec.version == oldSelf.spec.version || !self.spec.version.matches('[.][0-9]+[.][0-9]+$') || [[int(self.spec.version.split('.')[1]), int(self.spec.version.split('.')[2])]].all(to, [[int(oldSelf.status.version.split('.')[1]), int(oldSelf.status.version.split('.')[2])]].all(from, to[0] <= from[0] + 1 && to[0] >= from[0] - 1))"
        - fieldPath: .spec.version
          message: cannot go back to 3.4; restore a snapshot from 3.4 instead
          rule: "!has(self.spec.version) || !has(oldSelf.status) || !has(oldSelf.status.version) || has(oldSelf.spec.version) && self.spec.version == oldSelf.spec.version || !self.spec.version.matches('[.][0-9]+[.][0-9]+$') || [[int(self.spec.version.split('.')[1]), int(self.spec.version.split('.')[2])]].all(to, [[int(oldSelf.status.version.split('.')[1]), int(oldSelf.status.version.split('.')[2])]].all(from, to[0] > 4 || from[0] == 4))"
        - fieldPath: .spec.version
          message: can go between 3.5 and 3.6 only through 3.5.26 or a later 3.5
          rule: "!has(self.spec.version) || !has(oldSelf.status) || !has(oldSelf.status.version) || has(oldSelf.spec.version) && self.spec.version == oldSelf.spec.version || !self.spec.version.matches('[.][0-9]+[.][0-9]+$') || [[int(self.spec.version.split('.')[1]), int(self.spec.version.split('.')[2])]].all(to, [[int(oldSelf.status.version.split('.')[1]), int(oldSelf.status.version.split('.')[2])]].all(from, to[0] == from[0] || [to, from].all(v, v[0] != 5 || v[1] >= 26) || to[0] + from[0] != 11))"
        - fieldPath: .spec.version
          message: can go between 3.6 and 3.7 only through 3.6.11 or a later 3.6
          rule: "!has(self.spec.version) || !has(oldSelf.status) || !has(oldSelf.status.version) || has(oldSelf.spec.version) && self.spec.version == oldSelf.spec.version || !self.spec.version.matches('[.][0-9]+[.][0-9]+$') || [[int(self.spec.version.split('.')[1]), int(self.spec.version.split('.')[2])]].all(to, [[int(oldSelf.status.version.split('.')[1]), int(oldSelf.status.version.split('.')[2])]].all(from, to[0] == from[0] || [to, from].all(v, v[0] != 6 || v[1] >= 11) || to[0] + from[0] != 13))"
        - fieldPath: .spec.version
          message: can lose acknowledged writes; use 3.4.22, 3.5.6 or a later release
          rule: "!has(self.spec.version) || !has(oldSelf.status) || !has(oldSelf.status.version) || has(oldSelf.spec.version) && self.spec.version == oldSelf.spec.version || !self.spec.version.matches('[.][0-9]+[.][0-9]+$') || [[int(self.spec.version.split('.')[1]), int(self.spec.version.split('.')[2])]].all(to, [[int(oldSelf.status.version.split('.')[1]), int(oldSelf.status.version.split('.')[2])]].all(from, to == from || to[0] > 5 || to[1] >= (to[0] == 4 ? 22 : 6)))"
        - fieldPath: .spec.version
          message: >-
            cannot go from 3.4 to 3.5 with authentication on; set auth.enabled to false for
            the upgrade
          rule: "!has(self.spec.version) || !has(oldSelf.status) || !has(oldSelf.status.version) || has(oldSelf.spec.version) && self.spec.version == oldSelf.spec.version || !self.spec.version.matches('[.][0-9]+[.][0-9]+$') || [[int(self.spec.version.split('.')[1]), int(self.spec.version.split('.')[2])]].all(to, [[int(oldSelf.status.version.split('.')[1]), int(oldSelf.status.version.split('.')[2])]].all(from, from[0] != 4 || to[0] == 4 || !self.spec.?auth.?enabled.orValue(false)))"
        - fieldPath: .spec.version
          message: >-
            cannot go to an earlier minor version with storage.medium Memory or with
            externally managed members
          rule: "!has(self.spec.version) || !has(oldSelf.status) || !has(oldSelf.status.version) || has(oldSelf.spec.version) && self.spec.version == oldSelf.spec.version || !self.spec.version.matches('[.][0-9]+[.][0-9]+$') || [[int(self.spec.version.split('.')[1]), int(self.spec.version.split('.')[2])]].all(to, [[int(oldSelf.status.version.split('.')[1]), int(oldSelf.status.version.split('.')[2])]].all(from, to[0] >= from[0] || self.spec.storage.?medium.orValue('') != 'Memory' && !has(self.spec.externallyManagedMemberAddresses)))"
        - fieldPath: .spec.expose
          message: >-
            is refused for a cluster that admits anonymous clients; turn auth on, or
            require client certificates and remove allowPlaintext
          rule: "!has(self.spec.expose) || has(oldSelf.spec.expose) || self.spec.?auth.?enabled.orValue(false) || has(self.spec.?tls.client) || !has(oldSelf.status) || !has(oldSelf.status.clusterID) || oldSelf.status.?defaults.?clientTLS.orValue(false)"
        - fieldPath: .spec.expose
          message: needs the Service name <cluster>-external, which spec.services has taken
          rule: "!has(self.spec.expose) || !has(self.spec.services) || self.spec.services.?client.orValue('') != self.metadata.name + '-external' && self.spec.services.?headless.orValue('') != self.metadata.name + '-external'"
        - fieldPath: .spec.storage.medium
          message: cannot change once the cluster has formed
          rule: "!has(oldSelf.status) || !has(oldSelf.status.clusterID) || (self.spec.storage.?medium.orValue('') == 'Memory') == (oldSelf.spec.storage.?medium.orValue('') == 'Memory')"
        - fieldPath: .spec.tls.client
          message: >-
            cannot go straight between plain HTTP and TLS while the cluster runs, because
            that cuts off every client; set tls.client.allowPlaintext first, which serves both
          rule: "!has(oldSelf.status) || !has(oldSelf.status.clusterID) || oldSelf.spec.replicas == 0 || self.spec.?tls.?client.?allowPlaintext.orValue(false) || oldSelf.spec.?tls.?client.?allowPlaintext.orValue(false) || (has(self.spec.?tls.client) ? !has(self.spec.tls.client.plaintext) : oldSelf.status.?defaults.?clientTLS.orValue(false)) == (has(oldSelf.spec.?tls.client) ? !has(oldSelf.spec.tls.client.plaintext) : oldSelf.status.?defaults.?clientTLS.orValue(false))"
        - fieldPath: .spec.tls.peer
          message: >-
            cannot change between managed certificates and your own once the cluster has
            formed, because members have other addresses under each
          rule: "!has(oldSelf.status) || !has(oldSelf.status.clusterID) || (has(self.spec.?tls.peer.secretRef) || has(self.spec.?tls.peer.certManager)) == (has(oldSelf.spec.?tls.peer.secretRef) || has(oldSelf.spec.?tls.peer.certManager))"
        - fieldPath: .spec.tls.peer.unverified
          message: >-
            cannot change once the cluster has formed, because members that differ in it
            cannot talk
          rule: "!has(oldSelf.status) || !has(oldSelf.status.clusterID) || (self.spec.?tls.?peer.?unverified.orValue('') == 'Plain') == (oldSelf.spec.?tls.?peer.?unverified.orValue('') == 'Plain') && has(self.spec.?tls.peer.unverified) == has(oldSelf.spec.?tls.peer.unverified)"
        - fieldPath: .spec.services
          message: >-
            cannot change once the cluster has formed, because members and clients go by
            these names
          rule: "!has(oldSelf.status) || !has(oldSelf.status.clusterID) || (has(self.spec.services) ? has(oldSelf.spec.services) && self.spec.services == oldSelf.spec.services : !has(oldSelf.spec.services))"
        - fieldPath: .spec.services
          message: must give the headless Service and the client Service different names
          rule: "!has(self.spec.services) || (has(self.spec.services.client) ? (has(self.spec.services.headless) ? self.spec.services.client != self.spec.services.headless : self.spec.services.client != self.metadata.name) : !has(self.spec.services.headless) || self.spec.services.headless != self.metadata.name + '-client')"
        - fieldPath: .spec.bootstrap.restore
          message: >-
            can only be removed once the cluster has formed; to restore it in place, use an
            EtcdRecovery
          rule: "!has(oldSelf.status) || !has(oldSelf.status.clusterID) || !has(self.spec.?bootstrap.restore) || has(oldSelf.spec.?bootstrap.restore) && self.spec.bootstrap.restore == oldSelf.spec.bootstrap.restore"
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.readyMembers
      status: {}
