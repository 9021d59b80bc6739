# templates/monitoring.yaml replaces each word that starts with @, and keeps an alert if a component in `of` is enabled.
# One with `remote` also needs remoteClusters.enabled.
# Alerts drop the labels of the controller's Pod, so that they survive a change of leader. They keep `cluster`, which
# tells installs apart where one ruler serves many, and `kubernetes_cluster`, which names a remote cluster.
alerts:
  - alert: QuorateQuorumLost
    of: &clusters [cluster-controller, broker-cluster-controller]
    expr: max by (@key) (@condition{@clusters, type="Available", status="False", reason=~"QuorumLost|DiskFull|OutOfMemory"})
    for: 1m
    severity: critical
    summary: A cluster has lost its quorum.
    description: "@subject has no quorum, and serves neither reads nor writes."

  - alert: QuorateAllMembersLost
    of: &etcd [cluster-controller]
    expr: max by (@key) (@condition{@clusters, type="Available", status="False", reason="AllMembersLost"})
    for: 1m
    severity: critical
    summary: Every EtcdMember of a cluster has been deleted.
    description: "@subject has no EtcdMembers. Its Pods may still serve, but they will not be recreated if they are deleted."

  # A cluster that is new, dormant or waking is also unavailable, but it is not degraded, so this does not fire.
  - alert: QuorateClusterUnavailable
    of: *clusters
    expr: |-
      max by (@key, reason) (@condition{@clusters, type="Available", status="False", reason!~"QuorumLost|DiskFull|OutOfMemory|AllMembersLost|PartitionsUnavailable"})
      and on (@key) @condition{@clusters, type="Degraded", status="True"}
    for: 5m
    severity: critical
    summary: A cluster is unavailable.
    description: "@subject is not available: {{ $labels.reason }}."

  - alert: QuorateClusterHealthUnknown
    of: *clusters
    expr: max by (@key, reason) (@condition{@clusters, type="Available", status="Unknown"})
    for: 10m
    severity: warning
    summary: A cluster's health cannot be measured.
    description: "The health of @subject is unknown: {{ $labels.reason }}. It may be down, and no other alert would fire."

  - alert: QuorateClusterUnreadable
    of: *clusters
    expr: |-
      sum by (cluster, kubernetes_cluster, job) (quorate_objects{@clusters})
      - (count by (cluster, kubernetes_cluster, job) (quorate_cluster_members_wanted{@clusters}) or 0 * sum by (cluster, kubernetes_cluster, job) (quorate_objects{@clusters}))
      > 0
    for: 10m
    severity: warning
    summary: A controller cannot decode a cluster.
    description: "{{ $labels.job }} cannot decode {{ $value }} of its clusters@inRemote, so it does not monitor or manage them."

  - alert: QuorateClusterDegraded
    of: *clusters
    expr: |-
      max by (@key, reason) (@condition{@clusters, type="Degraded", status="True"})
      and on (@key) @condition{@clusters, type="Available", status="True"}
    for: 15m
    severity: warning
    summary: A cluster is available, but degraded.
    description: "@subject is degraded: {{ $labels.reason }}."

  - alert: QuorateStepStuck
    of: *clusters
    expr: |-
      max by (@key, reason) (
        @condition{@clusters, type="Progressing", status="False", reason!~"Reconciled|Paused|WaitingForWindow|RollQueued|QuorumLost|AllMembersLost|Unreachable|NoSpace|DiskFull|OutOfMemory"}
        or @condition{@clusters, type="Ready", status="False", reason=~"VersionMismatch|PodPending"}
      )
    for: 5m
    severity: warning
    summary: A change to a cluster is stuck, and needs attention.
    description: "@subject is stuck: {{ $labels.reason }}."

  - alert: QuorateClusterPaused
    of: *clusters
    expr: max by (@key) (@condition{@clusters, type="Progressing", reason="Paused"})
    for: 6h
    severity: info
    summary: A cluster has been paused for hours.
    description: "@subject is paused, so nothing is repaired or renewed."

  - alert: QuorateQuotaNearlyFull
    of: *etcd
    expr: |-
      max by (@key) (quorate_cluster_database_size_bytes{@clusters} / quorate_cluster_database_quota_bytes{@clusters})
      >= @quotaPercent / 100
    for: 10m
    severity: warning
    summary: A database is near the size at which etcd refuses writes.
    description: "@subject uses {{ $value | humanizePercentage }} of its quota."

  - alert: QuorateVolumeNearlyFull
    of: *etcd
    expr: max by (@key) (@condition{@clusters, type="SpaceAvailable", reason=~"VolumeNearlyFull|DiskFull"})
    for: 10m
    severity: warning
    summary: A member's volume is nearly full.
    description: "A volume of @subject is at least 85% full, and etcd stops when it is full."

  - alert: QuoratePartitionsLeaderless
    of: &brokers [broker-cluster-controller]
    expr: max by (@key) (quorate_cluster_partitions_leaderless{@clusters}) > 0
    for: 2m
    severity: critical
    summary: Some partitions have no leader.
    description: "{{ $value }} partitions of @subject have no leader, and can be neither read nor written."

  - alert: QuoratePartitionsUnderReplicated
    of: *brokers
    expr: max by (@key) (quorate_cluster_partitions_under_replicated{@clusters}) > 0
    for: 15m
    severity: warning
    summary: Some partitions are under-replicated.
    description: "{{ $value }} partitions of @subject have a replica that is down or behind."

  - alert: QuorateBrokerDiskLow
    of: *brokers
    expr: max by (@key) (quorate_cluster_disk_used_percent{@clusters}) >= @brokerDiskPercent
    for: 5m
    severity: warning
    summary: A broker's volume is nearly full.
    description: "A volume of @subject is {{ $value }}% full. At 100%, the whole cluster refuses writes."

  - alert: QuorateCertificateExpiring
    of: *clusters
    expr: |-
      min by (kubernetes_cluster, namespace, name, certificate) (
        label_replace(quorate_certificate_expiry_timestamp_seconds{@clusters}, "name", "$1", "cluster", "(.+)")
      ) - time() < @certificateDays * 86400
    for: 15m
    severity: warning
    summary: A certificate expires soon, and has not been renewed.
    description: >-
      The {{ $labels.certificate }} certificate of the cluster {{ $labels.namespace }}/{{ $labels.name }}@inRemote expires in
      {{ $value | humanizeDuration }}.

  - alert: QuorateCredentialsUnusable
    of: *clusters
    expr: |-
      max by (@key, reason) (
        @condition{@clusters, type="Secured", status!="True", reason!="Plaintext"}
        or @condition{@clusters, type="Secured", reason="SecretMissing"}
      )
    for: 15m
    severity: warning
    summary: A cluster's certificates or password cannot be used.
    description: "@subject lacks a usable certificate or password: {{ $labels.reason }}."

  # It has no `reason` label, because a backup that keeps failing alternates between reasons.
  - alert: QuorateBackupStale
    of: *etcd
    expr: max by (@key) (@condition{@clusters, type="BackedUp", status="False"})
    for: 30m
    severity: warning
    summary: A cluster's backups are failing or overdue.
    description: "The backup of @subject is older than its schedule or its continuous backup's interval allows, or there is none."

  # Until the first snapshot is stored, the lag is the cluster's age. QuorateBackupStale covers a start that never ends.
  - alert: QuorateBackupLagging
    of: [snapshot-controller]
    expr: |-
      max by (kubernetes_cluster, namespace, name) (
        label_replace(quorate_backup_lag_seconds{job="@install-snapshot-controller"}, "name", "$1", "cluster", "(.+)")
      ) > @backupLagMinutes * 60
      unless on (kubernetes_cluster, namespace, name) @condition{@clusters, type="BackedUp", reason="BackupStarting"}
    for: 2m
    severity: warning
    summary: A cluster's continuous backup is behind.
    description: >-
      The continuous backup of EtcdCluster {{ $labels.namespace }}/{{ $labels.name }}@inRemote is
      {{ $value | humanizeDuration }} behind.

  # It has no `reason` label, because each retry may fail for another reason.
  - alert: QuorateBackupUnverified
    of: *etcd
    expr: max by (@key) (@condition{@clusters, type="BackupVerified", status="False"})
    for: 15m
    severity: warning
    summary: A cluster's backup failed its trial restore.
    description: "The last verification of the backup of @subject failed, or could not run. The backup may not be restorable."

  - alert: QuorateBackupOld
    of: [snapshot-controller]
    expr: |-
      max by (kubernetes_cluster, namespace, name) (
        label_replace(quorate_snapshot_age_seconds{job="@install-snapshot-controller"}, "name", "$1", "cluster", "(.+)")
      ) > @backupHours * 3600
      unless on (kubernetes_cluster, namespace, name) @condition{@clusters, type="BackedUp", reason="Dormant"}
    for: 15m
    severity: warning
    summary: A cluster's last good snapshot is old, regardless of its schedule.
    description: >-
      EtcdCluster {{ $labels.namespace }}/{{ $labels.name }}@inRemote has had no good snapshot for {{ $value | humanizeDuration }}.

  - alert: QuorateRequestsFailing
    of: [cluster-controller, member-controller, snapshot-controller, user-controller, broker-controller, broker-cluster-controller, admission-guard, migrate]
    expr: |-
      sum by (cluster, kubernetes_cluster, job) (rate(quorate_watch_errors_total{@components}[5m])) > 0
      or sum by (cluster, kubernetes_cluster, job) (rate(quorate_status_writes_total{@components, result="failed"}[5m])) > 0
    for: 15m
    severity: warning
    summary: A component's watches or status writes keep failing.
    description: "{{ $labels.job }} cannot watch or cannot write status@inRemote, so status may be out of date."

  # `each` makes one rule for each component that is on. `absent` also covers one that is not scraped at all.
  - alert: QuorateControllerDown
    of: &controllers [cluster-controller, member-controller, snapshot-controller, user-controller, broker-controller, broker-cluster-controller]
    each: true
    expr: absent(quorate_leader{job="@job", kubernetes_cluster=""} == 1)
    for: 3m
    severity: critical
    summary: A controller has no leader.
    description: "No replica of @job is the leader, or none is scraped. The status that it writes is out of date."

  # One alert for the cluster, however many controllers have lost it. Each needs only one replica that can serve it.
  - alert: QuorateRemoteClusterDown
    of: *controllers
    remote: true
    expr: min by (cluster, kubernetes_cluster) (max by (cluster, kubernetes_cluster, job) (quorate_remote_cluster_up{@controllers})) == 0
    for: 2m
    severity: critical
    summary: A remote Kubernetes cluster cannot be served.
    description: >-
      A controller cannot serve {{ $labels.kubernetes_cluster }}. Its data stores may well be running, but their status is
      out of date, and nothing is repaired.

  - alert: QuorateGuardDown
    of: [admission-guard]
    each: true
    expr: absent(quorate_guard_certificate_expiry_timestamp_seconds{job="@job"} > time())
    for: 5m
    severity: warning
    summary: The admission guard cannot answer.
    description: "No replica of @job has a valid certificate, or none is scraped."

  # An average, because only some probes fail if one replica or one API server is cut off.
  - alert: QuorateGuardUnreachable
    of: [admission-guard]
    expr: avg by (cluster, job) (avg_over_time(quorate_guard_reachable{job="@install-admission-guard"}[2m])) < 0.9
    for: 5m
    severity: warning
    summary: The API server cannot reach the admission guard.
    description: >-
      Only {{ $value | humanizePercentage }} of the probes that {{ $labels.job }} sends through the API server reach it.
      Deletions that do not reach it are not checked.

  - alert: QuorateMigratorDown
    of: [migrate]
    each: true
    expr: absent(up{job="@job"} == 1)
    for: 15m
    severity: warning
    summary: The migration Deployment is down.
    description: "@job does not answer, or is not scraped."
