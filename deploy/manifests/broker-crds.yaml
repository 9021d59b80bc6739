# Written by `cargo xtask gen`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: brokerclusters.quorate.io
spec:
  group: quorate.io
  names:
    categories:
    - quorate
    kind: BrokerCluster
    plural: brokerclusters
    singular: brokercluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.readyBrokers
      name: Ready
      type: integer
    - jsonPath: .status.wantedBrokers
      name: Wanted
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
        description: 'A Redpanda cluster: one Broker, Pod and volume for each broker.'
        properties:
          spec:
            description: The cluster that is wanted.
            properties:
              auth:
                description: The superuser. A new cluster creates that user, and requires
                  credentials for Kafka and the Admin API.
                nullable: true
                properties:
                  enabled:
                    description: |-
                      With `false`, anyone who can reach a broker is a superuser. The default is true. Without `auth`, it is on only
                      if `status.defaultsVersion` is 2.
                    nullable: true
                    type: boolean
                  secretRef:
                    description: Holds the superuser's `username` and `password`.
                      If unset, Quorate creates `<cluster>-redpanda-superuser`.
                    nullable: true
                    properties:
                      name:
                        description: The name of a Secret in the same namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of a Secret
                          rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - fieldPath: .secretRef
                  message: has no effect while enabled is false
                  rule: '!has(self.secretRef) || self.?enabled.orValue(true)'
              clusterDomain:
                description: |-
                  The DNS domain in `<pod>.<cluster>.<namespace>.svc.<domain>.`, which brokers advertise. Unset, it is
                  the one that the controller's own Pod has.
                maxLength: 80
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a DNS domain, such as cluster.local
                  rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?[.]?$')
              config:
                default: {}
                description: Settings of Redpanda itself.
                properties:
                  cluster:
                    description: Cluster properties. They are set through the Admin
                      API, and roll only brokers that ask for it.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  clusterSecrets:
                    additionalProperties:
                      description: One value of a Secret in the cluster's namespace.
                        White space around it is ignored.
                      properties:
                        key:
                          description: The key in its data.
                          maxLength: 253
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        name:
                          description: The Secret's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    description: |-
                      Cluster properties whose values are text in Secrets, such as `cloud_storage_secret_key`. The values go only
                      to the Admin API.
                    maxProperties: 16
                    type: object
                  node:
                    description: 'Broker properties: the `redpanda` section of `redpanda.yaml`.
                      A change rolls the brokers.'
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  sections:
                    description: The other sections of `redpanda.yaml`, such as `rpk`
                      and `schema_registry`. A change rolls the brokers.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              expose:
                description: |-
                  A Service for each broker, `<pod>-external`, and one for the first connection, `<cluster>-external`. Clients must
                  need a password or a certificate.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for these Services. One whose value has
                      `{pod}` goes only on the brokers' own Services.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a valid annotation name
                      rule: self.all(key, key.matches('^([a-z0-9][-.a-z0-9]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    - message: must not set quorate.io/*
                      rule: self.all(key, !key.startsWith('quorate.io/'))
                  hosts:
                    description: |-
                      The DNS names and IP addresses that clients connect to, which are added to a managed certificate. `{pod}`
                      stands for a broker's name, and each broker advertises the first entry that has it. Otherwise a broker advertises
                      its load balancer's address. With `NodePort`, it advertises the first entry, or else its node's IP.
                    items:
                      maxLength: 190
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-validations:
                    - message: each entry must be a DNS name, such as {pod}.example.com,
                        or an IP address, with no scheme or port
                      rule: self.all(host, isIP(host) || host.matches('^([*][.])?(([A-Za-z0-9]|[{]pod[}])(([-A-Za-z0-9]|[{]pod[}]){0,61}([A-Za-z0-9]|[{]pod[}]))?[.])*[A-Za-z]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?[.]?$'))
                  type:
                    default: LoadBalancer
                    description: The Services' type.
                    enum:
                    - LoadBalancer
                    - NodePort
                    type: string
                type: object
              httpProxy:
                description: HTTP Proxy, on port 8082.
                nullable: true
                properties:
                  enabled:
                    description: A change rolls the brokers.
                    type: boolean
                required:
                - enabled
                type: object
              image:
                description: |-
                  The image's repository, to which `:v<version>` is added. The default is
                  `docker.redpanda.com/redpandadata/redpanda`. One with a tag or digest is used as it is. `rpk` and `cp`
                  must be on its `PATH`.
                maxLength: 512
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be an image reference such as example.com:5000/redpanda,
                    with or without a tag or digest
                  rule: self.matches('^(([a-zA-Z0-9.-]+|\\[[0-9a-fA-F:]+\\])(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*(:\\w[\\w.-]*)?(@[a-z0-9]+:[0-9a-f]{32,})?$')
              keptServices:
                description: More Services. Each is created from this whenever it
                  is missing, and is otherwise left as it is.
                items:
                  description: A Service that lives as long as the cluster.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: The Service's annotations.
                      type: object
                    labels:
                      additionalProperties:
                        type: string
                      description: The Service's labels.
                      type: object
                    name:
                      description: The Service's name.
                      maxLength: 63
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    spec:
                      description: A Service's spec.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  - spec
                  type: object
                maxItems: 128
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              licenseSecretRef:
                description: An enterprise licence. It goes only to the Admin API,
                  and stays loaded if this field is removed.
                nullable: true
                properties:
                  key:
                    description: The key in its data.
                    maxLength: 253
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - key
                - name
                type: object
              maintenance:
                description: When planned work may run.
                nullable: true
                properties:
                  windows:
                    description: When a healthy broker may be restarted. If unset,
                      at any time. Repairs and scaling never wait.
                    items:
                      description: A recurring period.
                      properties:
                        duration:
                          description: How long it stays open, in `d`, `h`, `m` and
                            `s`.
                          maxLength: 32
                          pattern: ^([0-9]{1,9}[dhms])+$
                          type: string
                          x-kubernetes-validations:
                          - message: must be at least 1m, in the units d, h, m and
                              s
                            rule: self.matches('[1-9][0-9]*[dhm]|([6-9][0-9]|[1-9][0-9]{2,})s')
                        schedule:
                          description: When it opens, as a cron expression such as
                            `0 2 * * SAT`.
                          maxLength: 256
                          type: string
                          x-kubernetes-validations:
                          - message: must be a cron expression of five fields, such
                              as 0 2 * * SAT; its time zone goes in timeZone
                            rule: self.matches('^ *(@[A-Za-z]+|[^ =]+( +[^ ]+){4})
                              *$')
                        timeZone:
                          description: A name from the IANA database, such as `Europe/Berlin`.
                            The default is UTC.
                          maxLength: 64
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time zone such as Europe/Berlin
                            rule: self.matches('^[A-Za-z]') && self != 'Local' &&
                              timestamp('2000-01-01T00:00:00Z').getHours(self) >=
                              0
                      required:
                      - duration
                      - schedule
                      type: object
                    maxItems: 16
                    type: array
                type: object
              minReadySeconds:
                default: 10
                description: How long every other broker must have served before a
                  healthy one is restarted. Quorate always waits 11 s.
                format: uint32
                maximum: 86400
                minimum: 0
                type: integer
              perBroker:
                description: Settings that differ between brokers. They are merged
                  last, in this order.
                items:
                  description: In any text here, `{pod}` stands for the name of the
                    broker's Pod.
                  properties:
                    name:
                      description: The Pod of the one broker that this is for. Unset,
                        it is for every broker.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z][-a-z0-9]*-[0-9]+$
                      type: string
                    nodeConfig:
                      description: Merged over `config.node`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    podTemplate:
                      description: Merged over `podTemplate`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    sections:
                      description: Merged over `config.sections`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                maxItems: 128
                type: array
              podTemplate:
                description: Part of a Pod template, merged over the generated one.
                  The container is `redpanda`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              pools:
                description: More brokers, with settings of their own. Removing a
                  pool decommissions its brokers.
                items:
                  description: Brokers named `<cluster>-<pool>-<index>`.
                  properties:
                    name:
                      description: It is part of its brokers' names.
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: must be lowercase letters, digits and hyphens, and
                          start with a letter
                        rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                    nodeConfig:
                      description: Merged over the cluster's `config.node`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    podTemplate:
                      description: Merged over the cluster's `podTemplate`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    replicas:
                      description: Brokers in the pool.
                      format: uint8
                      maximum: 64
                      minimum: 0
                      type: integer
                    resources:
                      description: Replaces the cluster's.
                      nullable: true
                      properties:
                        limits:
                          additionalProperties:
                            maxLength: 32
                            minimum: 0
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                          description: As in a container, and written as `requests`
                            are.
                          maxProperties: 8
                          type: object
                          x-kubernetes-validations:
                          - message: each key must be a resource, such as cpu or memory
                            rule: self.all(name, name.matches('^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$'))
                        requests:
                          additionalProperties:
                            maxLength: 32
                            minimum: 0
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                          description: 'As in a container. Write a fraction as `500m`
                            or `"0.5"`: a CRD cannot take a bare `0.5`.'
                          maxProperties: 8
                          type: object
                          x-kubernetes-validations:
                          - message: each key must be a resource, such as cpu or memory
                            rule: self.all(name, name.matches('^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$'))
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .requests
                        message: must not exceed the limits
                        rule: '!has(self.requests) || !has(self.limits) || self.requests.all(name,
                          !(name in self.limits) || quantity(string(self.requests[name])).compareTo(quantity(string(self.limits[name])))
                          <= 0)'
                    storage:
                      description: Replaces the cluster's.
                      nullable: true
                      properties:
                        size:
                          default: 20Gi
                          description: |-
                            Raising it expands the claims. Lowering it below what a volume has is refused; move to a new pool
                            instead.
                          maxLength: 32
                          minimum: 0
                          nullable: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a quantity of at least 128Mi, such as
                              100Gi
                            rule: isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('128Mi'))
                              >= 0
                        storageClassName:
                          description: For claims created from now on. Unset, it is
                            the default class.
                          maxLength: 253
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of a StorageClass
                            rule: self.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
                      type: object
                  required:
                  - name
                  - replicas
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              progressDeadlineSeconds:
                default: 1800
                description: How long one step may take before status reports it as
                  stalled. The step is still retried.
                format: uint32
                maximum: 2147483647
                minimum: 1
                type: integer
              rackAwareness:
                description: Gives each broker its node's label as its rack, so that
                  a partition's replicas go to different racks.
                nullable: true
                properties:
                  enabled:
                    description: The default is true. Without `rackAwareness`, it
                      is on only if `status.defaultsVersion` is 2.
                    nullable: true
                    type: boolean
                  nodeLabel:
                    description: The default is `topology.kubernetes.io/zone`.
                    maxLength: 317
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of a label, such as topology.kubernetes.io/zone
                      rule: '!format.qualifiedName().validate(self).hasValue()'
                type: object
              replicas:
                default: 3
                description: |-
                  Brokers outside any pool, from 0 to 64. Lowering it decommissions brokers, one at a time. The scale
                  subresource covers only these.
                format: uint8
                maximum: 64
                minimum: 0
                type: integer
              resources:
                default: {}
                description: |-
                  The Redpanda container's requests and limits. Redpanda gets 90% of the memory, and a core for each
                  whole CPU that has 1 GiB of that. Limits count before requests. Unset, the requests are 250m and 2276Mi.
                properties:
                  limits:
                    additionalProperties:
                      maxLength: 32
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: As in a container, and written as `requests` are.
                    maxProperties: 8
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a resource, such as cpu or memory
                      rule: self.all(name, name.matches('^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$'))
                  requests:
                    additionalProperties:
                      maxLength: 32
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: 'As in a container. Write a fraction as `500m` or
                      `"0.5"`: a CRD cannot take a bare `0.5`.'
                    maxProperties: 8
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a resource, such as cpu or memory
                      rule: self.all(name, name.matches('^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$'))
                type: object
                x-kubernetes-validations:
                - fieldPath: .requests
                  message: must not exceed the limits
                  rule: '!has(self.requests) || !has(self.limits) || self.requests.all(name,
                    !(name in self.limits) || quantity(string(self.requests[name])).compareTo(quantity(string(self.limits[name])))
                    <= 0)'
              schemaRegistry:
                description: Schema Registry, on port 8081.
                nullable: true
                properties:
                  enabled:
                    description: A change rolls the brokers.
                    type: boolean
                required:
                - enabled
                type: object
              storage:
                default:
                  size: 20Gi
                description: Each broker's volume.
                properties:
                  size:
                    default: 20Gi
                    description: |-
                      Raising it expands the claims. Lowering it below what a volume has is refused; move to a new pool
                      instead.
                    maxLength: 32
                    minimum: 0
                    nullable: true
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity of at least 128Mi, such as 100Gi
                      rule: isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('128Mi'))
                        >= 0
                  storageClassName:
                    description: For claims created from now on. Unset, it is the
                      default class.
                    maxLength: 253
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of a StorageClass
                      rule: self.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
                type: object
              tls:
                description: |-
                  TLS for each listener. `admin`, `kafka` and `rpc` name your own certificates. `client` and `peer` say what the
                  other listeners get.
                nullable: true
                properties:
                  admin:
                    description: For the Admin API.
                    nullable: true
                    properties:
                      clientSecretRef:
                        description: The certificate that Quorate presents, from the
                          same CA. With it, the Admin API requires one from every
                          client.
                        nullable: true
                        properties:
                          name:
                            description: The name of a Secret in the same namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret
                              rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                        required:
                        - name
                        type: object
                      secretRef:
                        description: Holds `tls.crt`, `tls.key` and `ca.crt`, for
                          `*.<cluster>.<namespace>.svc` and its full form.
                        properties:
                          name:
                            description: The name of a Secret in the same namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret
                              rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                  client:
                    description: For Kafka, the Admin API, Schema Registry and HTTP
                      Proxy.
                    nullable: true
                    properties:
                      managed:
                        description: Certificates that Quorate issues, from a CA for
                          this cluster only.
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
                            - message: must be at least 10m, because a rotation rolls
                                the members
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
                      plaintext:
                        description: No TLS.
                        nullable: true
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: takes only one of managed and plaintext
                      rule: '!has(self.managed) || !has(self.plaintext)'
                  kafka:
                    description: For Kafka clients.
                    nullable: true
                    properties:
                      requireClientAuth:
                        default: false
                        description: Whether whoever connects must present a certificate.
                        type: boolean
                      secretRef:
                        description: Holds `tls.crt`, `tls.key` and `ca.crt`, for
                          `*.<cluster>.<namespace>.svc` and its full form.
                        properties:
                          name:
                            description: The name of a Secret in the same namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret
                              rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                  peer:
                    description: Between brokers. Managed TLS is mutual, with a CA
                      of its own.
                    nullable: true
                    properties:
                      managed:
                        description: Certificates that Quorate issues, from a CA for
                          this cluster only.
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
                            - message: must be at least 10m, because a rotation rolls
                                the members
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
                      plaintext:
                        description: No TLS.
                        nullable: true
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: takes only one of managed and plaintext
                      rule: '!has(self.managed) || !has(self.plaintext)'
                  rpc:
                    description: Between brokers. The certificate must also be good
                      for client use.
                    nullable: true
                    properties:
                      requireClientAuth:
                        default: false
                        description: Whether whoever connects must present a certificate.
                        type: boolean
                      secretRef:
                        description: Holds `tls.crt`, `tls.key` and `ca.crt`, for
                          `*.<cluster>.<namespace>.svc` and its full form.
                        properties:
                          name:
                            description: The name of a Secret in the same namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret
                              rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                type: object
              version:
                description: |-
                  The Redpanda release, such as `25.2.1` or `v25.2.1`. If `image` has a tag, this must agree with it, or
                  be left out.
                maxLength: 64
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a full Redpanda release, such as 25.2.1 or v25.2.1
                  rule: self.matches('^v?[0-9]{2}[.][0-9]{1,2}[.][0-9]{1,3}(-[-.a-z0-9]+)?$')
            type: object
            x-kubernetes-validations:
            - fieldPath: .version
              message: is required unless spec.image has a tag or digest
              rule: has(self.version) || has(self.image) && self.image.matches('(@.*|:[^/]*)$')
            - fieldPath: .replicas
              message: 'cannot be 0 unless a pool has brokers: the last broker cannot
                be decommissioned'
              rule: self.replicas > 0 || has(self.pools) && self.pools.exists(pool,
                pool.replicas > 0)
          status:
            description: What the broker cluster controller has measured, and what
              it has decided.
            nullable: true
            properties:
              appliedConfig:
                description: The cluster properties that were last set.
                nullable: true
                properties:
                  checksum:
                    description: A hash of their names and values. For a value from
                      a Secret, it has the Secret's version instead.
                    type: string
                  minFreeBytes:
                    description: The `storage_min_free_bytes` that Quorate chose.
                      Any other value is somebody else's, and is left alone.
                    format: int64
                    nullable: true
                    type: integer
                  properties:
                    description: Their names, so that one dropped from the spec can
                      be reset.
                    items:
                      type: string
                    type: array
                  version:
                    description: Redpanda's config version after that.
                    format: int64
                    type: integer
                required:
                - checksum
                - version
                type: object
              appliedLicense:
                description: Identifies the version of the Secret whose licence was
                  last loaded.
                nullable: true
                type: string
              brokers:
                description: Each broker, as measured.
                items:
                  description: One broker, as measured.
                  properties:
                    diskUsedPercent:
                      description: How full its volume is. At 100, only `storage_min_free_bytes`
                        are left, and the cluster takes no writes.
                      format: uint8
                      maximum: 255
                      minimum: 0
                      nullable: true
                      type: integer
                    externalAddress:
                      description: The address that its Pod advertises outside Kubernetes,
                        with `spec.expose`.
                      nullable: true
                      type: string
                    message:
                      description: Why it is not serving.
                      nullable: true
                      type: string
                    name:
                      description: The name of its Pod.
                      type: string
                    nodeID:
                      description: Redpanda's ID of the node.
                      format: int32
                      nullable: true
                      type: integer
                    process:
                      description: The serving Pod's UID and restart count, which
                        show a restart that fell between two probes.
                      nullable: true
                      type: string
                    rack:
                      description: The rack that Redpanda lists it in.
                      nullable: true
                      type: string
                    serving:
                      default: false
                      description: It has just answered as a ready member of this
                        cluster, which has a leader and counts it as alive.
                      type: boolean
                    since:
                      description: When it was first seen serving in this process,
                        or not serving. Health data can be 10 s older.
                      format: date-time
                      nullable: true
                      type: string
                    version:
                      description: The release that it last reported.
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                type: array
              clusterDomain:
                description: The DNS domain that the controller found, kept so that
                  moving the controller rolls nothing.
                nullable: true
                type: string
              clusterUUID:
                description: Set once the cluster has formed. Brokers that report
                  another are not this cluster.
                nullable: true
                type: string
              conditions:
                description: '`Ready`, `Available`, `Progressing`, `Degraded` and
                  `Secured`.'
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
              defaultsVersion:
                description: |-
                  2 if the cluster has TLS, authentication and rack awareness unless its spec opts out. 1 if it has them only on
                  request, because it was adopted, or created by a release without those defaults.
                format: uint8
                maximum: 255
                minimum: 0
                nullable: true
                type: integer
              disruption:
                description: The one broker that may be disrupted. The slot is taken
                  by compare-and-swap, before anything happens.
                nullable: true
                properties:
                  broker:
                    description: The name of its Pod.
                    type: string
                  grant:
                    description: The roll grant that it gets. A scale-down has none.
                    nullable: true
                    type: string
                  kind:
                    description: What is being done to it.
                    enum:
                    - Restart
                    - ScaleDown
                    - Replace
                    - Defragment
                    type: string
                  since:
                    description: When the slot was taken.
                    format: date-time
                    type: string
                required:
                - broker
                - kind
                - since
                type: object
              founders:
                description: The brokers that form the new cluster. They stay as they
                  are once it has formed, so that scaling rolls nothing.
                items:
                  type: string
                type: array
              leader:
                description: The broker that leads Redpanda's controller.
                nullable: true
                type: string
              leaderlessPartitions:
                description: How many partitions have no leader. Unset while the cluster's
                  health cannot be read.
                format: int64
                nullable: true
                type: integer
              observedGeneration:
                description: The `metadata.generation` that this status was written
                  for.
                format: int64
                nullable: true
                type: integer
              readyBrokers:
                default: 0
                description: Brokers that serve and have a ready Pod.
                format: uint16
                maximum: 65535
                minimum: 0
                type: integer
              readyReplicas:
                default: 0
                description: The ready brokers outside any pool, for the scale subresource.
                format: uint16
                maximum: 65535
                minimum: 0
                type: integer
              reservation:
                description: |-
                  The one Pod that a user or another tool may delete or evict. Only the admission guard writes this, and no
                  controller starts a disruption while it lasts. The guard and the controller compare-and-swap the same object, so
                  only one of them succeeds.
                nullable: true
                properties:
                  expires:
                    description: When the reservation ends. By then, the cluster's
                      health shows whether the Pod was deleted.
                    format: date-time
                    type: string
                  pod:
                    description: The Pod's name.
                    type: string
                  podUID:
                    description: The Pod's UID, which tells it from a later Pod of
                      the same name.
                    type: string
                required:
                - expires
                - pod
                - podUID
                type: object
              selector:
                description: Selects the Pods outside any pool, for the scale subresource.
                nullable: true
                type: string
              step:
                description: The step under way, which `progressDeadlineSeconds` times.
                nullable: true
                properties:
                  member:
                    description: The member or broker that it is about.
                    nullable: true
                    type: string
                  reason:
                    description: The step, named by its reason in the `Progressing`
                      condition.
                    type: string
                  since:
                    description: When it began.
                    format: date-time
                    type: string
                required:
                - reason
                - since
                type: object
              underReplicatedPartitions:
                description: How many partitions have a replica that is down or behind.
                  Unset while the cluster's health cannot be read.
                format: int64
                nullable: true
                type: integer
              version:
                description: The lowest release among the brokers that report one.
                nullable: true
                type: string
              wantedBrokers:
                default: 0
                description: '`spec.replicas` and those of every pool.'
                format: uint16
                maximum: 65535
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        title: BrokerCluster
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 40 characters, because it is part
            of host names
          rule: self.metadata.name.size() <= 40
        - message: metadata.name must start with a letter and have no dots, because
            it is part of Service names
          rule: self.metadata.name.matches('^[a-z][-a-z0-9]*$')
        - fieldPath: .spec.tls.rpc
          message: 'cannot be turned on or off once the cluster has formed: brokers
            that differ in it cannot talk'
          rule: '!has(oldSelf.status) || !has(oldSelf.status.clusterUUID) || self.spec.?tls.?rpc.hasValue()
            == oldSelf.spec.?tls.?rpc.hasValue()'
        - fieldPath: .spec.tls.admin
          message: 'cannot be turned on or off once the cluster has formed: Quorate
            could not reach the brokers to roll them'
          rule: '!has(oldSelf.status) || !has(oldSelf.status.clusterUUID) || self.spec.?tls.?admin.hasValue()
            == oldSelf.spec.?tls.?admin.hasValue()'
        - fieldPath: .spec.tls.peer
          message: 'cannot change between managed and plaintext once the cluster has
            formed: brokers that differ in it cannot talk'
          rule: '!has(oldSelf.status) || !has(oldSelf.status.clusterUUID) || (self.spec.?tls.?peer.?managed.hasValue()
            || (oldSelf.status.?defaultsVersion.orValue(1) >= 2) && !self.spec.?tls.?peer.?plaintext.hasValue())
            == (oldSelf.spec.?tls.?peer.?managed.hasValue() || (oldSelf.status.?defaultsVersion.orValue(1)
            >= 2) && !oldSelf.spec.?tls.?peer.?plaintext.hasValue())'
        - fieldPath: .spec.tls.client
          message: 'cannot change between managed and plaintext once the cluster has
            formed: Quorate could not reach the brokers to roll them'
          rule: '!has(oldSelf.status) || !has(oldSelf.status.clusterUUID) || (self.spec.?tls.?client.?managed.hasValue()
            || (oldSelf.status.?defaultsVersion.orValue(1) >= 2) && !self.spec.?tls.?client.?plaintext.hasValue())
            == (oldSelf.spec.?tls.?client.?managed.hasValue() || (oldSelf.status.?defaultsVersion.orValue(1)
            >= 2) && !oldSelf.spec.?tls.?client.?plaintext.hasValue())'
        - fieldPath: .spec.auth
          message: 'cannot be turned on or off like this once the cluster has formed:
            Quorate would be locked out'
          rule: '!has(oldSelf.status) || !has(oldSelf.status.clusterUUID) || (has(self.spec.auth)
            ? self.spec.auth.?enabled.orValue(true) : (oldSelf.status.?defaultsVersion.orValue(1)
            >= 2)) == (has(oldSelf.spec.auth) ? oldSelf.spec.auth.?enabled.orValue(true)
            : (oldSelf.status.?defaultsVersion.orValue(1) >= 2)) || !(oldSelf.status.?defaultsVersion.orValue(1)
            >= 2) && (!(has(self.spec.auth) ? self.spec.auth.?enabled.orValue(true)
            : (oldSelf.status.?defaultsVersion.orValue(1) >= 2)) || self.spec.?auth.?secretRef.hasValue())'
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.readyReplicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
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
        description: 'One Redpanda broker: a Pod and its claims. Deleting it while
          its cluster lives releases both.'
        properties:
          spec:
            description: The desired state of one broker. A `BrokerCluster` writes
              it for its own Brokers.
            properties:
              admin:
                default:
                  port: 9644
                description: How to call the Admin API on the cluster's Pods. Changing
                  it restarts nothing.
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
                    maximum: 65535
                    minimum: 1
                    type: integer
                  tls:
                    description: Turns on TLS.
                    nullable: true
                    properties:
                      caSecretRef:
                        description: A Secret whose `ca.crt` verifies the brokers'
                          certificates.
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
                        description: A Secret with the `tls.crt` and `tls.key` to
                          present, if the brokers ask for a client certificate.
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
                        description: The name to expect in every broker's certificate.
                          Unset, it is `<pod>.<subdomain>.<namespace>.svc`.
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        type: string
                    required:
                    - caSecretRef
                    type: object
                type: object
              clusterRef:
                description: Brokers of one namespace that give the same name are
                  one cluster. No `BrokerCluster` need exist.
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
                description: Any text, such as a hash, that represents configuration
                  which the Pod reads only when it starts. A change makes the Pod
                  outdated.
                maxLength: 128
                nullable: true
                type: string
              decommission:
                default: false
                description: Moves the broker's data to the others, removes it from
                  the cluster, and deletes its Pod and claims.
                type: boolean
              networkIndex:
                description: The number in the Pod's name, `<cluster>[-<pool>]-<networkIndex>`.
                  It is not the node ID.
                format: uint32
                maximum: 2147483647
                minimum: 0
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
                    description: A Pod's spec. Its hostname is the Pod's name, and
                      its subdomain is the cluster's unless set.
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
                    description: Claims that the controller adopts, and never creates
                      or replaces.
                    items:
                      properties:
                        name:
                          description: The claim's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        volume:
                          description: The Pod's volume to back with it. Unset, the
                            Pod template must name the claim itself.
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
                    description: Claims that the controller creates, or adopts if
                      they exist.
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
                              description: The name of the Pod's volume. The claim
                                is `<name>-<pod>`.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        spec:
                          description: A PersistentVolumeClaim's spec. Raising its
                            size expands the claim; other edits are for new claims.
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
                - message: 'needs a volumeClaimTemplate or an existingClaim: without
                    a claim, every restart loses the data'
                  rule: self.volumeClaimTemplates.size() + self.existingClaims.size()
                    > 0
                - message: names a claim twice
                  rule: self.volumeClaimTemplates.all(a, self.volumeClaimTemplates.exists_one(b,
                    a.metadata.name == b.metadata.name)) && self.existingClaims.all(a,
                    self.existingClaims.exists_one(b, a.name == b.name))
                - fieldPath: .volumeClaimTemplates
                  message: cannot be added, removed or renamed
                  rule: self.volumeClaimTemplates.size() == oldSelf.volumeClaimTemplates.size()
                    && self.volumeClaimTemplates.all(a, oldSelf.volumeClaimTemplates.exists(b,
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
              rule: 'has(self.pool) ? has(oldSelf.pool) && self.pool == oldSelf.pool
                : !has(oldSelf.pool)'
            - message: the Pod's name, <cluster>[-<pool>]-<networkIndex>, may have
                at most 63 characters
              rule: 'self.clusterRef.name.size() + (has(self.pool) ? self.pool.size()
                + 1 : 0) + string(self.networkIndex).size() < 63'
            - fieldPath: .clusterRef.name
              message: must start with a letter and have no dots, because it is part
                of host names
              rule: self.clusterRef.name.matches('^[a-z][-a-z0-9]*$')
          status:
            description: What is known of the broker, and what its controller has
              decided.
            nullable: true
            properties:
              checksum:
                description: What a roll grant must name.
                nullable: true
                type: string
              clusterUUID:
                description: The cluster that the node's data belongs to. Answers
                  from any other cluster are ignored.
                nullable: true
                type: string
              conditions:
                description: '`Ready`, `PodScheduled`, `StorageBound`, `BrokerRegistered`,
                  `ConfigSynced`, `Quiesced` and `Stable`.'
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
                description: The controller has asked Redpanda to decommission the
                  node, or is about to.
                type: boolean
              hookedPodUID:
                description: An adopted Pod whose `preStop` hook may turn on maintenance
                  mode, which the controller turns off once the Pod is replaced.
                nullable: true
                type: string
              maintenanceNodeID:
                description: The node that the controller put in maintenance mode.
                  It leaves any other node's maintenance mode alone.
                format: int32
                nullable: true
                type: integer
              needsGrant:
                description: Why a roll grant is wanted. It stays set for as long
                  as the grant is needed.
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
                description: The `metadata.generation` that this status was written
                  for.
                format: int64
                nullable: true
                type: integer
              phase:
                default: Pending
                description: Where the broker is in its life. `Ready` says whether
                  it serves.
                enum:
                - Pending
                - Provisioning
                - Running
                - Stuck
                - Decommissioning
                - Decommissioned
                type: string
              podName:
                description: Set while this Broker, and no other, has the right to
                  the name.
                nullable: true
                type: string
              replacedNodeIDs:
                description: Nodes whose data is lost. Each is decommissioned once
                  a new one has registered.
                items:
                  description: Redpanda's ID of a node.
                  format: int32
                  type: integer
                type: array
              unbinding:
                description: The Pod and claims that are being deleted because their
                  node no longer exists.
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
        - message: metadata.name may have at most 63 characters, because it is a label's
            value
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
