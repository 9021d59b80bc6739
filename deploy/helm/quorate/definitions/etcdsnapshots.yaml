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
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One verified snapshot of an EtcdCluster.
        properties:
          spec:
            properties:
              clusterRef:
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
              destination:
                description: Where snapshots go, or the very file to restore.
                properties:
                  pvc:
                    nullable: true
                    properties:
                      claimName:
                        maxLength: 253
                        minLength: 1
                        type: string
                      subPath:
                        description: The folder that snapshots go in, or the file to restore.
                        maxLength: 1024
                        nullable: true
                        type: string
                    required:
                    - claimName
                    type: object
                  s3:
                    nullable: true
                    properties:
                      bucket:
                        maxLength: 255
                        minLength: 1
                        type: string
                      credentialsSecretRef:
                        description: A Secret with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`.
                        properties:
                          name:
                            description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                            type: string
                        required:
                        - name
                        type: object
                      endpoint:
                        maxLength: 512
                        type: string
                      forcePathStyle:
                        nullable: true
                        type: boolean
                      key:
                        description: The prefix that snapshots go under, or the object to restore.
                        maxLength: 1024
                        nullable: true
                        type: string
                      region:
                        maxLength: 64
                        nullable: true
                        type: string
                    required:
                    - bucket
                    - credentialsSecretRef
                    - endpoint
                    type: object
                type: object
                x-kubernetes-validations:
                - message: must have exactly one of s3 and pvc
                  rule: has(self.s3) != has(self.pvc)
            required:
            - clusterRef
            - destination
            type: object
          status:
            nullable: true
            properties:
              artifact:
                description: The file that was published.
                nullable: true
                properties:
                  checksum:
                    description: "`sha256:` and the digest of the whole file."
                    type: string
                  clusterID:
                    maxLength: 16
                    nullable: true
                    pattern: ^[0-9a-fA-F]{1,16}$
                    type: string
                  etcdVersion:
                    maxLength: 32
                    nullable: true
                    type: string
                  location:
                    description: The file, as `bootstrap.restore.source` takes it.
                    properties:
                      pvc:
                        nullable: true
                        properties:
                          claimName:
                            maxLength: 253
                            minLength: 1
                            type: string
                          subPath:
                            description: The folder that snapshots go in, or the file to restore.
                            maxLength: 1024
                            nullable: true
                            type: string
                        required:
                        - claimName
                        type: object
                      s3:
                        nullable: true
                        properties:
                          bucket:
                            maxLength: 255
                            minLength: 1
                            type: string
                          credentialsSecretRef:
                            description: A Secret with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`.
                            properties:
                              name:
                                description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                type: string
                            required:
                            - name
                            type: object
                          endpoint:
                            maxLength: 512
                            type: string
                          forcePathStyle:
                            nullable: true
                            type: boolean
                          key:
                            description: The prefix that snapshots go under, or the object to restore.
                            maxLength: 1024
                            nullable: true
                            type: string
                          region:
                            maxLength: 64
                            nullable: true
                            type: string
                        required:
                        - bucket
                        - credentialsSecretRef
                        - endpoint
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: must have exactly one of s3 and pvc
                      rule: has(self.s3) != has(self.pvc)
                  revision:
                    description: The snapshot holds every write up to this revision.
                    format: int64
                    type: integer
                  sizeBytes:
                    format: int64
                    type: integer
                  uri:
                    type: string
                required:
                - checksum
                - location
                - revision
                - sizeBytes
                - uri
                type: object
              conditions:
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
              phase:
                default: Pending
                enum:
                - Pending
                - Started
                - Complete
                - Failed
                type: string
              startedAt:
                description: >-
                  Time is a wrapper around time.Time which supports correct marshaling to YAML
                  and JSON.  Wrappers are provided for many of the factory methods that the time
                  package offers.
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
