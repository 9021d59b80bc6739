# Written by `cargo xtask gen`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdusers.quorate.io
spec:
  group: quorate.io
  names:
    categories:
    - quorate
    kind: EtcdUser
    plural: etcdusers
    singular: etcduser
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .spec.login
      name: Login
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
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
        description: >-
          One application's user and role in an EtcdCluster. Its credentials are in the
          Secret `<name>-etcd`.
        properties:
          spec:
            description: Which cluster to use, and which keys.
            properties:
              clusterRef:
                description: An `EtcdCluster`.
                properties:
                  name:
                    description: The cluster's name.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: >-
                      The cluster's namespace, if that is not the user's. Its
                      `auth.allowedNamespaces` must then list the user's.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              login:
                default: Password
                description: |-
                  With `Password`, the certificate has no common name, so it works with gRPC and with etcd's HTTP gateway. With
                  `Certificate`, it names the user, for gRPC clients that cannot send a password.
                enum:
                - Password
                - Certificate
                type: string
              passwordSecretRef:
                description: A Secret with the user's `password`. If unset, Quorate generates one.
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
              permissions:
                description: The keys that the user may read or write. With none, it can only authenticate.
                items:
                  description: Access to one key, or to every key with a prefix.
                  properties:
                    access:
                      description: "`Write` covers deletion too."
                      enum:
                      - Read
                      - Write
                      - ReadWrite
                      type: string
                    encoding:
                      description: "`Hex`, if the prefix or key has bytes that are not UTF-8 text."
                      enum:
                      - Text
                      - Hex
                      - null
                      nullable: true
                      type: string
                    key:
                      description: Only this key.
                      maxLength: 1024
                      minLength: 1
                      nullable: true
                      type: string
                    prefix:
                      description: Every key that starts with this. The empty prefix means all keys.
                      maxLength: 1024
                      nullable: true
                      type: string
                  required:
                  - access
                  type: object
                  x-kubernetes-validations:
                  - message: takes exactly one of prefix and key
                    rule: has(self.prefix) != has(self.key)
                  - message: must have two hex digits for each byte, and nothing else
                    rule: "self.?encoding.orValue('') != 'Hex' || (has(self.prefix) ? self.prefix : has(self.key) ? self.key : '').matches('^([0-9a-fA-F]{2})*$')"
                maxItems: 64
                type: array
            required:
            - clusterRef
            type: object
          status:
            description: What the user controller has found in etcd.
            nullable: true
            properties:
              conditions:
                description: "`Ready`."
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
              observedGeneration:
                description: The `metadata.generation` that this status was written for.
                format: int64
                nullable: true
                type: integer
              username:
                description: "The user's name in etcd: the object's name, or `<namespace>/<name>` if the cluster is in another namespace."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: EtcdUser
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 63 characters, because it is a label's value
          rule: self.metadata.name.size() <= 63
        - message: >-
            metadata.name must not be root, quorate, <cluster>-client, <cluster>-server or
            <cluster>-peer, which are Quorate's own
          rule: "!(self.metadata.name in ['root', 'quorate', self.spec.clusterRef.name + '-client', self.spec.clusterRef.name + '-server', self.spec.clusterRef.name + '-peer'])"
    served: true
    storage: true
    subresources:
      status: {}
