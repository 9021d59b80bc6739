# The dashboard's panels, left to right on a grid that is 24 wide. templates/monitoring.yaml turns them into Grafana's
# JSON, and replaces each word that starts with @. `queries` maps a legend to its query.
panels:
  - title: Clusters
    type: stat
    size: &tile [4, 4]
    queries: {clusters: 'count(max by (@key) (quorate_cluster_members_wanted{@chosen}))'}
  - title: Unavailable
    type: stat
    size: *tile
    alarming: true
    queries:
      clusters: |-
        count(
          max by (@key) (@condition{@chosen, type="Available", status="False"})
          and on (@key) @condition{@chosen, type="Degraded", status="True"}
        ) or @none
  - title: Health unknown
    type: stat
    size: *tile
    alarming: true
    queries: {clusters: 'count(max by (@key) (@condition{@chosen, type="Available", status="Unknown"})) or @none'}
  - title: Degraded
    type: stat
    size: *tile
    alarming: true
    queries: {clusters: 'count(max by (@key) (@condition{@chosen, type="Degraded", status="True"})) or @none'}
  - title: Not backed up
    type: stat
    size: *tile
    alarming: true
    queries: {clusters: 'count(max by (@key) (@condition{@chosen, type="BackedUp", status="False"})) or @none'}
  - title: Controllers with a leader
    type: stat
    size: *tile
    queries: {controllers: 'sum(max by (job) (quorate_leader{@components, kubernetes_cluster=""}))'}

  - title: Not ready, and for how long
    type: table
    size: &half [12, 8]
    unit: s
    queries: {for: 'time() - max by (@key, reason) (@condition{@chosen, type="Ready", status!="True"})'}
  - title: Steps in progress
    type: table
    size: *half
    unit: s
    queries: {for: 'time() - max by (@key, reason) (quorate_cluster_step_timestamp_seconds{@chosen})'}

  - title: Missing members (top 20)
    type: timeseries
    size: &third [8, 8]
    queries:
      "{{namespace}}/{{name}} {{kubernetes_cluster}}": topk(20, max by (@key) (quorate_cluster_members_wanted{@chosen} - quorate_cluster_members_ready{@chosen}))
  - title: Quota used (top 20)
    type: timeseries
    size: *third
    unit: percentunit
    queries:
      "{{namespace}}/{{name}} {{kubernetes_cluster}}": topk(20, max by (@key) (quorate_cluster_database_size_bytes{@chosen} / quorate_cluster_database_quota_bytes{@chosen}))
  - title: Space that defragmenting would free (top 20)
    type: timeseries
    size: *third
    unit: bytes
    queries:
      "{{namespace}}/{{name}} {{kubernetes_cluster}}": topk(20, max by (@key) (quorate_cluster_database_size_bytes{@chosen} - quorate_cluster_database_in_use_bytes{@chosen}))

  - title: Continuous backup lag (top 20)
    type: timeseries
    size: *third
    unit: s
    queries:
      "{{namespace}}/{{cluster}} {{kubernetes_cluster}}": topk(20, max by (kubernetes_cluster, namespace, cluster) (quorate_backup_lag_seconds{@components, @where, cluster=~"$name"}))
  - title: Oldest scheduled snapshots
    type: table
    size: *third
    unit: s
    queries:
      age: topk(20, max by (kubernetes_cluster, namespace, cluster) (quorate_snapshot_age_seconds{@components, @where, cluster=~"$name"}))
  - title: Certificates that expire first
    type: table
    size: *third
    unit: s
    queries:
      left: bottomk(20, min by (kubernetes_cluster, namespace, cluster, certificate) (quorate_certificate_expiry_timestamp_seconds{@clusters, @where, cluster=~"$name"}) - time())

  - title: "etcd: disk sync, 99th percentile (top 20)"
    description: &members Needs monitoring.members.enabled.
    type: timeseries
    size: *third
    unit: s
    queries:
      "{{namespace}}/{{pod}}": topk(20, histogram_quantile(0.99, sum by (namespace, pod, le) (rate(etcd_disk_wal_fsync_duration_seconds_bucket{@members}[$__rate_interval]))))
  - title: "etcd: proposals (top 20)"
    description: *members
    type: timeseries
    size: *third
    unit: ops
    queries:
      "{{namespace}}/{{etcd_cluster}}": topk(20, max by (namespace, etcd_cluster) (rate(etcd_server_proposals_committed_total{@members}[$__rate_interval])))
  - title: "etcd: leader changes per hour (top 20)"
    description: *members
    type: timeseries
    size: *third
    queries:
      "{{namespace}}/{{etcd_cluster}}": topk(20, max by (namespace, etcd_cluster) (increase(etcd_server_leader_changes_seen_total{@members}[1h])))

  - title: "Controllers: actions"
    type: timeseries
    size: *third
    unit: ops
    queries:
      "{{job}} {{result}}": sum by (job, result) (rate(quorate_actions_total{@components}[$__rate_interval]))
  - title: "Controllers: status writes and watch errors"
    type: timeseries
    size: *third
    unit: ops
    queries:
      "{{job}} {{result}}": sum by (job, result) (rate(quorate_status_writes_total{@components}[$__rate_interval]))
      "{{job}} watch errors": sum by (job) (rate(quorate_watch_errors_total{@components}[$__rate_interval]))
  - title: "Guard: reviews"
    type: timeseries
    size: *third
    unit: ops
    queries:
      "{{rule}} {{verdict}}": sum by (rule, verdict) (rate(quorate_guard_reviews_total{@components}[$__rate_interval]))
