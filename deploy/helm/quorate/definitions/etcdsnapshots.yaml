# Written by `cargo xtask gen`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdsnapshots.quorate.io
spec:
  group: quorate.io
  names:
    categories:
    - quorate
    kind: EtcdSnapshot
    plural: etcdsnapshots
    singular: etcdsnapshot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.artifact.revision
      name: Revision
      type: integer
    - jsonPath: .status.artifact.sizeBytes
      name: Bytes
      type: integer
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
        description: One verified snapshot of an EtcdCluster. Deleting it leaves its file.
        properties:
          spec:
            description: Which cluster to copy, and where to.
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
                - message: must have a name
                  rule: has(self.name) && self.name.size() > 0
              destination:
                description: The prefix or folder to store the file under. The file gets a unique name.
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
            - clusterRef
            - destination
            type: object
            x-kubernetes-validations:
            - message: cannot change; make another EtcdSnapshot
              rule: self == oldSelf
          status:
            description: The snapshot's progress, and its file.
            nullable: true
            properties:
              artifact:
                description: The file that was published.
                nullable: true
                properties:
                  checksum:
                    description: "`sha256:` and what `sha256sum` prints for the file."
                    type: string
                  clusterID:
                    description: The ID of the cluster that it came from, in hex.
                    maxLength: 16
                    nullable: true
                    pattern: ^[0-9a-fA-F]{1,16}$
                    type: string
                  etcdVersion:
                    description: The release that wrote it.
                    maxLength: 32
                    nullable: true
                    type: string
                  location:
                    description: The file, in the form that `bootstrap.restore.source` takes.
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
                  member:
                    description: The member that it came from.
                    nullable: true
                    type: string
                  revision:
                    description: The file has every write up to this revision, and may have a few more.
                    format: int64
                    type: integer
                  sizeBytes:
                    description: The size of the whole file.
                    format: int64
                    type: integer
                  uri:
                    description: "`s3://<bucket>/<key>` or `pvc://<claim>/<path>`."
                    type: string
                  withoutQuorum:
                    description: >-
                      True if that member had no quorum, so the snapshot may lack writes that the
                      cluster acknowledged.
                    type: boolean
                required:
                - checksum
                - location
                - revision
                - sizeBytes
                - uri
                type: object
              attempt:
                description: The current attempt, or the last one. The first is 1.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              conditions:
                description: "`Ready`, whose reason explains the phase."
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
                description: When it became `Complete` or `Failed`.
                format: date-time
                nullable: true
                type: string
              phase:
                default: Pending
                description: "`Complete` means that the file is published, and `Pruning` that it is being removed."
                enum:
                - Pending
                - Started
                - Complete
                - Failed
                - Pruning
                type: string
              retryAt:
                description: >-
                  When the next attempt starts, after one that failed or after a wait in the
                  queue.
                format: date-time
                nullable: true
                type: string
              startedAt:
                description: When that attempt began. The snapshot's data is at least this recent.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: EtcdSnapshot
        type: object
    served: true
    storage: true
    subresources:
      status: {}
