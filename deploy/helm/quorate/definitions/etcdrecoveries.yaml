# Written by `cargo xtask gen`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdrecoveries.quorate.io
spec:
  group: quorate.io
  names:
    categories:
    - quorate
    kind: EtcdRecovery
    plural: etcdrecoveries
    singular: etcdrecovery
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A request to recover an EtcdCluster from its volumes, a surviving member, a
          snapshot or a backup. It runs once.
        properties:
          spec:
            description: Which cluster to recover, and from what.
            properties:
              clusterRef:
                description: An `EtcdCluster` in the same namespace.
                properties:
                  name:
                    description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: must name an EtcdCluster
                  rule: self.?name.orValue('') != ''
              clusterToken:
                description: >-
                  The cluster's `status.clusterToken`. Together with `incarnation`, it stops the
                  request from ever running twice.
                maxLength: 253
                minLength: 1
                type: string
              decryptionSecretRef:
                description: A Secret with an age private key, for an encrypted snapshot or backup.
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
              force:
                default: false
                description: Recover even if the cluster has a quorum, or may have one.
                type: boolean
              from:
                description: What to recover from.
                properties:
                  backup:
                    description: |-
                      Stop every member, and start a new cluster from a point in a backup. With neither `time` nor `revision`, it is the
                      latest. Every later write is lost.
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
                      source:
                        description: >-
                          The backup's destination or folder. If unset, it is this cluster's own backup,
                          in `spec.backup.destination`.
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
                  snapshot:
                    description: >-
                      Stop every member, and start a new cluster from a snapshot. Every later write
                      is lost.
                    nullable: true
                    properties:
                      name:
                        description: An `EtcdSnapshot` in this namespace.
                        maxLength: 253
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of an EtcdSnapshot
                          rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                      skipHashCheck:
                        description: Accept a file that has no SHA-256 trailer, such as a copy of a member's `db`.
                        type: boolean
                      source:
                        description: A snapshot's file, such as one from `etcdctl snapshot save`.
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
                        - message: must name the snapshot's file, in s3.key or pvc.subPath
                          rule: self.?s3.?key.orValue('') != '' || self.?pvc.?subPath.orValue('') != ''
                    type: object
                    x-kubernetes-validations:
                    - message: must have exactly one of name and source
                      rule: has(self.name) != has(self.source)
                  survivor:
                    description: >-
                      Stop every member, and start a new cluster on the data of one. Writes that it
                      lacks are lost.
                    nullable: true
                    properties:
                      member:
                        description: The member to start from. If unset, it is the member with the most data.
                        maxLength: 253
                        nullable: true
                        type: string
                    type: object
                  volumes:
                    description: >-
                      Recreate the `EtcdMember` objects for the Pods and claims that have survived.
                      Nothing is lost.
                    nullable: true
                    type: object
                type: object
                x-kubernetes-validations:
                - message: must have exactly one of volumes, survivor, snapshot and backup
                  rule: "[has(self.volumes), has(self.survivor), has(self.snapshot), has(self.backup)].exists_one(x, x)"
              incarnation:
                description: The cluster's `status.incarnation`, which every recovery raises.
                format: uint32
                minimum: 0.0
                type: integer
            required:
            - clusterRef
            - clusterToken
            - from
            - incarnation
            type: object
          status:
            default:
              message: >-
                Waiting for the cluster controller. If this lasts, check that it runs and that
                the cluster exists
              phase: Pending
            description: The recovery's progress, and which writes it may lose.
            nullable: true
            properties:
              conditions:
                description: "`Ready`, with the reason `Recovering`, `Recovered`, `RecoveryRefused` or `RecoveryFailed`."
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
              finishedAt:
                description: When it ended.
                format: date-time
                nullable: true
                type: string
              keptClaims:
                description: The old members' claims. They are retired, and Quorate never deletes them.
                items:
                  type: string
                type: array
              mayLose:
                description: >-
                  Which acknowledged writes the recovered cluster may lack, and each old member's
                  revision.
                nullable: true
                type: string
              member:
                description: The member that the new cluster starts from.
                nullable: true
                type: string
              message:
                default: ""
                description: The step in progress, or why the recovery ended.
                type: string
              observedGeneration:
                description: The `metadata.generation` that this status was written for.
                format: int64
                nullable: true
                type: integer
              phase:
                default: Pending
                description: >-
                  It is `Complete` once `replicas` members serve. `Refused` means that nothing
                  was done.
                enum:
                - Pending
                - Running
                - Complete
                - Failed
                - Refused
                type: string
              startedAt:
                description: When the recovery started.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: EtcdRecovery
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec
          message: can change only after the request has been refused or has failed; make another
          rule: >-
            self.spec == oldSelf.spec || has(oldSelf.status) && oldSelf.status.phase in
            ['Refused', 'Failed']
    served: true
    storage: true
    subresources:
      status: {}
