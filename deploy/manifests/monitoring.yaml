# Written by `cargo xtask gen`. Do not edit.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: quorate-dashboard
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/component: monitoring
    app.kubernetes.io/instance: quorate
    app.kubernetes.io/name: quorate
    app.kubernetes.io/version: 0.1.0
    grafana_dashboard: "1"
data:
  quorate-system.quorate.json: |
    {
      "panels": [
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "none"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 4,
            "w": 4,
            "x": 0,
            "y": 0
          },
          "id": 1,
          "targets": [
            {
              "expr": "count(max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_members_wanted{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\"}))",
              "format": "time_series",
              "instant": true,
              "legendFormat": "clusters",
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Clusters",
          "type": "stat"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "green",
                    "value": null
                  },
                  {
                    "color": "red",
                    "value": 1
                  }
                ]
              },
              "unit": "none"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 4,
            "w": 4,
            "x": 4,
            "y": 0
          },
          "id": 2,
          "targets": [
            {
              "expr": "count(\n  max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_condition_timestamp_seconds{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\", type=\"Available\", status=\"False\"})\n  and on (cluster, kubernetes_cluster, kind, namespace, name) quorate_cluster_condition_timestamp_seconds{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\", type=\"Degraded\", status=\"True\"}\n) or 0 * count(quorate_cluster_members_wanted{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\"})",
              "format": "time_series",
              "instant": true,
              "legendFormat": "clusters",
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Unavailable",
          "type": "stat"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "green",
                    "value": null
                  },
                  {
                    "color": "red",
                    "value": 1
                  }
                ]
              },
              "unit": "none"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 4,
            "w": 4,
            "x": 8,
            "y": 0
          },
          "id": 3,
          "targets": [
            {
              "expr": "count(max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_condition_timestamp_seconds{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\", type=\"Available\", status=\"Unknown\"})) or 0 * count(quorate_cluster_members_wanted{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\"})",
              "format": "time_series",
              "instant": true,
              "legendFormat": "clusters",
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Health unknown",
          "type": "stat"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "green",
                    "value": null
                  },
                  {
                    "color": "red",
                    "value": 1
                  }
                ]
              },
              "unit": "none"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 4,
            "w": 4,
            "x": 12,
            "y": 0
          },
          "id": 4,
          "targets": [
            {
              "expr": "count(max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_condition_timestamp_seconds{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\", type=\"Degraded\", status=\"True\"})) or 0 * count(quorate_cluster_members_wanted{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\"})",
              "format": "time_series",
              "instant": true,
              "legendFormat": "clusters",
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Degraded",
          "type": "stat"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "green",
                    "value": null
                  },
                  {
                    "color": "red",
                    "value": 1
                  }
                ]
              },
              "unit": "none"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 4,
            "w": 4,
            "x": 16,
            "y": 0
          },
          "id": 5,
          "targets": [
            {
              "expr": "count(max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_condition_timestamp_seconds{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\", type=\"BackedUp\", status=\"False\"})) or 0 * count(quorate_cluster_members_wanted{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\"})",
              "format": "time_series",
              "instant": true,
              "legendFormat": "clusters",
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Not backed up",
          "type": "stat"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "none"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 4,
            "w": 4,
            "x": 20,
            "y": 0
          },
          "id": 6,
          "targets": [
            {
              "expr": "sum(max by (job) (quorate_leader{job=~\"quorate-system/quorate-((cluster|member|snapshot|broker|broker-cluster)-controller|admission-guard|migrate)\", kubernetes_cluster=\"\"}))",
              "format": "time_series",
              "instant": true,
              "legendFormat": "controllers",
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Controllers with a leader",
          "type": "stat"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "s"
            },
            "overrides": [
              {
                "matcher": {
                  "id": "byType",
                  "options": "string"
                },
                "properties": [
                  {
                    "id": "unit",
                    "value": "string"
                  }
                ]
              }
            ]
          },
          "gridPos": {
            "h": 8,
            "w": 12,
            "x": 0,
            "y": 4
          },
          "id": 7,
          "targets": [
            {
              "expr": "time() - max by (cluster, kubernetes_cluster, kind, namespace, name, reason) (quorate_cluster_condition_timestamp_seconds{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\", type=\"Ready\", status!=\"True\"})",
              "format": "table",
              "instant": true,
              "legendFormat": "for",
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Not ready, and for how long",
          "transformations": [
            {
              "id": "organize",
              "options": {
                "excludeByName": {
                  "Time": true
                },
                "renameByName": {
                  "Value": "for"
                }
              }
            }
          ],
          "type": "table"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "s"
            },
            "overrides": [
              {
                "matcher": {
                  "id": "byType",
                  "options": "string"
                },
                "properties": [
                  {
                    "id": "unit",
                    "value": "string"
                  }
                ]
              }
            ]
          },
          "gridPos": {
            "h": 8,
            "w": 12,
            "x": 12,
            "y": 4
          },
          "id": 8,
          "targets": [
            {
              "expr": "time() - max by (cluster, kubernetes_cluster, kind, namespace, name, reason) (quorate_cluster_step_timestamp_seconds{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\"})",
              "format": "table",
              "instant": true,
              "legendFormat": "for",
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Steps in progress",
          "transformations": [
            {
              "id": "organize",
              "options": {
                "excludeByName": {
                  "Time": true
                },
                "renameByName": {
                  "Value": "for"
                }
              }
            }
          ],
          "type": "table"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "none"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 12
          },
          "id": 9,
          "targets": [
            {
              "expr": "topk(20, max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_members_wanted{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\"} - quorate_cluster_members_ready{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\"}))",
              "format": "time_series",
              "instant": false,
              "legendFormat": "{{namespace}}/{{name}} {{kubernetes_cluster}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Missing members (top 20)",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "percentunit"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 12
          },
          "id": 10,
          "targets": [
            {
              "expr": "topk(20, max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_database_size_bytes{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\"} / quorate_cluster_database_quota_bytes{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\"}))",
              "format": "time_series",
              "instant": false,
              "legendFormat": "{{namespace}}/{{name}} {{kubernetes_cluster}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Quota used (top 20)",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "bytes"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 12
          },
          "id": 11,
          "targets": [
            {
              "expr": "topk(20, max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_database_size_bytes{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\"} - quorate_cluster_database_in_use_bytes{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", name=~\"$name\"}))",
              "format": "time_series",
              "instant": false,
              "legendFormat": "{{namespace}}/{{name}} {{kubernetes_cluster}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Space that defragmenting would free (top 20)",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "s"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 20
          },
          "id": 12,
          "targets": [
            {
              "expr": "topk(20, max by (kubernetes_cluster, namespace, cluster) (quorate_backup_lag_seconds{job=~\"quorate-system/quorate-((cluster|member|snapshot|broker|broker-cluster)-controller|admission-guard|migrate)\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", cluster=~\"$name\"}))",
              "format": "time_series",
              "instant": false,
              "legendFormat": "{{namespace}}/{{cluster}} {{kubernetes_cluster}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Continuous backup lag (top 20)",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "s"
            },
            "overrides": [
              {
                "matcher": {
                  "id": "byType",
                  "options": "string"
                },
                "properties": [
                  {
                    "id": "unit",
                    "value": "string"
                  }
                ]
              }
            ]
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 20
          },
          "id": 13,
          "targets": [
            {
              "expr": "topk(20, max by (kubernetes_cluster, namespace, cluster) (quorate_snapshot_age_seconds{job=~\"quorate-system/quorate-((cluster|member|snapshot|broker|broker-cluster)-controller|admission-guard|migrate)\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", cluster=~\"$name\"}))",
              "format": "table",
              "instant": true,
              "legendFormat": "age",
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Oldest scheduled snapshots",
          "transformations": [
            {
              "id": "organize",
              "options": {
                "excludeByName": {
                  "Time": true
                },
                "renameByName": {
                  "Value": "age"
                }
              }
            }
          ],
          "type": "table"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "s"
            },
            "overrides": [
              {
                "matcher": {
                  "id": "byType",
                  "options": "string"
                },
                "properties": [
                  {
                    "id": "unit",
                    "value": "string"
                  }
                ]
              }
            ]
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 20
          },
          "id": 14,
          "targets": [
            {
              "expr": "bottomk(20, min by (kubernetes_cluster, namespace, cluster, certificate) (quorate_certificate_expiry_timestamp_seconds{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", kubernetes_cluster=~\"$kubernetes_cluster\", namespace=~\"$namespace\", cluster=~\"$name\"}) - time())",
              "format": "table",
              "instant": true,
              "legendFormat": "left",
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Certificates that expire first",
          "transformations": [
            {
              "id": "organize",
              "options": {
                "excludeByName": {
                  "Time": true
                },
                "renameByName": {
                  "Value": "left"
                }
              }
            }
          ],
          "type": "table"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "Needs monitoring.members.enabled.",
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "s"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 28
          },
          "id": 15,
          "targets": [
            {
              "expr": "topk(20, histogram_quantile(0.99, sum by (namespace, pod, le) (rate(etcd_disk_wal_fsync_duration_seconds_bucket{job=\"quorate-system/quorate-members\", namespace=~\"$namespace\", etcd_cluster=~\"$name\"}[$__rate_interval]))))",
              "format": "time_series",
              "instant": false,
              "legendFormat": "{{namespace}}/{{pod}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "etcd: disk sync, 99th percentile (top 20)",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "Needs monitoring.members.enabled.",
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "ops"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 28
          },
          "id": 16,
          "targets": [
            {
              "expr": "topk(20, max by (namespace, etcd_cluster) (rate(etcd_server_proposals_committed_total{job=\"quorate-system/quorate-members\", namespace=~\"$namespace\", etcd_cluster=~\"$name\"}[$__rate_interval])))",
              "format": "time_series",
              "instant": false,
              "legendFormat": "{{namespace}}/{{etcd_cluster}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "etcd: proposals (top 20)",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "Needs monitoring.members.enabled.",
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "none"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 28
          },
          "id": 17,
          "targets": [
            {
              "expr": "topk(20, max by (namespace, etcd_cluster) (increase(etcd_server_leader_changes_seen_total{job=\"quorate-system/quorate-members\", namespace=~\"$namespace\", etcd_cluster=~\"$name\"}[1h])))",
              "format": "time_series",
              "instant": false,
              "legendFormat": "{{namespace}}/{{etcd_cluster}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "etcd: leader changes per hour (top 20)",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "ops"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 36
          },
          "id": 18,
          "targets": [
            {
              "expr": "sum by (job, result) (rate(quorate_actions_total{job=~\"quorate-system/quorate-((cluster|member|snapshot|broker|broker-cluster)-controller|admission-guard|migrate)\"}[$__rate_interval]))",
              "format": "time_series",
              "instant": false,
              "legendFormat": "{{job}} {{result}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Controllers: actions",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "ops"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 36
          },
          "id": 19,
          "targets": [
            {
              "expr": "sum by (job) (rate(quorate_watch_errors_total{job=~\"quorate-system/quorate-((cluster|member|snapshot|broker|broker-cluster)-controller|admission-guard|migrate)\"}[$__rate_interval]))",
              "format": "time_series",
              "instant": false,
              "legendFormat": "{{job}} watch errors",
              "range": true,
              "refId": "A"
            },
            {
              "expr": "sum by (job, result) (rate(quorate_status_writes_total{job=~\"quorate-system/quorate-((cluster|member|snapshot|broker|broker-cluster)-controller|admission-guard|migrate)\"}[$__rate_interval]))",
              "format": "time_series",
              "instant": false,
              "legendFormat": "{{job}} {{result}}",
              "range": true,
              "refId": "B"
            }
          ],
          "title": "Controllers: status writes and watch errors",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {
                    "color": "text",
                    "value": null
                  }
                ]
              },
              "unit": "ops"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 36
          },
          "id": 20,
          "targets": [
            {
              "expr": "sum by (rule, verdict) (rate(quorate_guard_reviews_total{job=~\"quorate-system/quorate-((cluster|member|snapshot|broker|broker-cluster)-controller|admission-guard|migrate)\"}[$__rate_interval]))",
              "format": "time_series",
              "instant": false,
              "legendFormat": "{{rule}} {{verdict}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Guard: reviews",
          "type": "timeseries"
        }
      ],
      "refresh": "1m",
      "schemaVersion": 39,
      "tags": [
        "quorate"
      ],
      "templating": {
        "list": [
          {
            "label": "Data source",
            "name": "datasource",
            "query": "prometheus",
            "type": "datasource"
          },
          {
            "allValue": ".*",
            "current": {
              "text": "All",
              "value": "$__all"
            },
            "datasource": {
              "type": "prometheus",
              "uid": "${datasource}"
            },
            "includeAll": true,
            "multi": true,
            "name": "kubernetes_cluster",
            "query": "label_values(quorate_cluster_members_wanted{job=~\"quorate-system/quorate-(broker-)?cluster-controller\"}, kubernetes_cluster)",
            "refresh": 2,
            "sort": 1,
            "type": "query"
          },
          {
            "allValue": ".*",
            "current": {
              "text": "All",
              "value": "$__all"
            },
            "datasource": {
              "type": "prometheus",
              "uid": "${datasource}"
            },
            "includeAll": true,
            "multi": true,
            "name": "namespace",
            "query": "label_values(quorate_cluster_members_wanted{job=~\"quorate-system/quorate-(broker-)?cluster-controller\"}, namespace)",
            "refresh": 2,
            "sort": 1,
            "type": "query"
          },
          {
            "allValue": ".*",
            "current": {
              "text": "All",
              "value": "$__all"
            },
            "datasource": {
              "type": "prometheus",
              "uid": "${datasource}"
            },
            "includeAll": true,
            "multi": true,
            "name": "name",
            "query": "label_values(quorate_cluster_members_wanted{job=~\"quorate-system/quorate-(broker-)?cluster-controller\", namespace=~\"$namespace\"}, name)",
            "refresh": 2,
            "sort": 1,
            "type": "query"
          }
        ]
      },
      "time": {
        "from": "now-6h",
        "to": "now"
      },
      "title": "Quorate (quorate-system/quorate)",
      "uid": "quorate-6dfb3d181d53"
    }
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: quorate-cluster-controller
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/component: cluster-controller
    app.kubernetes.io/instance: quorate
    app.kubernetes.io/name: quorate
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: "quorate"
      app.kubernetes.io/component: cluster-controller
  podMetricsEndpoints:
    - port: http
      # Otherwise each cluster's namespace label would be replaced by the controller's.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: "quorate-system/quorate-cluster-controller"}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: quorate-member-controller
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/component: member-controller
    app.kubernetes.io/instance: quorate
    app.kubernetes.io/name: quorate
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: "quorate"
      app.kubernetes.io/component: member-controller
  podMetricsEndpoints:
    - port: http
      # Otherwise each cluster's namespace label would be replaced by the controller's.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: "quorate-system/quorate-member-controller"}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: quorate-snapshot-controller
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/component: snapshot-controller
    app.kubernetes.io/instance: quorate
    app.kubernetes.io/name: quorate
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: "quorate"
      app.kubernetes.io/component: snapshot-controller
  podMetricsEndpoints:
    - port: http
      # Otherwise each cluster's namespace label would be replaced by the controller's.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: "quorate-system/quorate-snapshot-controller"}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: quorate-user-controller
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/component: user-controller
    app.kubernetes.io/instance: quorate
    app.kubernetes.io/name: quorate
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: "quorate"
      app.kubernetes.io/component: user-controller
  podMetricsEndpoints:
    - port: http
      # Otherwise each cluster's namespace label would be replaced by the controller's.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: "quorate-system/quorate-user-controller"}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: quorate-admission-guard
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/component: admission-guard
    app.kubernetes.io/instance: quorate
    app.kubernetes.io/name: quorate
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: "quorate"
      app.kubernetes.io/component: admission-guard
  podMetricsEndpoints:
    - port: http
      # Otherwise each cluster's namespace label would be replaced by the controller's.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: "quorate-system/quorate-admission-guard"}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: quorate-members
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/component: members
    app.kubernetes.io/instance: quorate
    app.kubernetes.io/name: quorate
    app.kubernetes.io/version: 0.1.0
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {app.kubernetes.io/name: etcd}
    matchExpressions:
      - {key: quorate.io/cluster, operator: Exists}
      - {key: quorate.io/member, operator: Exists}
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        - {action: replace, targetLabel: job, replacement: "quorate-system/quorate-members"}
        # etcd's own series use `name`, and Prometheus servers `cluster`.
        - {action: replace, targetLabel: etcd_cluster, sourceLabels: [__meta_kubernetes_pod_label_quorate_io_cluster]}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: quorate-alerts
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/component: monitoring
    app.kubernetes.io/instance: quorate
    app.kubernetes.io/name: quorate
    app.kubernetes.io/version: 0.1.0
spec:
  groups:
    - name: quorate
      rules:
        - alert: QuorateQuorumLost
          annotations:
            description: '{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}{{
              with $labels.kubernetes_cluster }} in {{ . }}{{ end }} has no quorum, and serves
              neither reads nor writes.'
            runbook_url: docs/runbook.md#quoratequorumlost
            summary: A cluster has lost its quorum.
          expr: max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller",
            type="Available", status="False", reason=~"QuorumLost|DiskFull|OutOfMemory"})
          for: 1m
          keep_firing_for: 5m
          labels:
            severity: critical
        - alert: QuorateAllMembersLost
          annotations:
            description: '{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}{{
              with $labels.kubernetes_cluster }} in {{ . }}{{ end }} has no EtcdMembers. Its
              Pods may still serve, but they will not be recreated if they are deleted.'
            runbook_url: docs/runbook.md#quorateallmemberslost
            summary: Every EtcdMember of a cluster has been deleted.
          expr: max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller",
            type="Available", status="False", reason="AllMembersLost"})
          for: 1m
          keep_firing_for: 5m
          labels:
            severity: critical
        - alert: QuorateClusterUnavailable
          annotations:
            description: '{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}{{
              with $labels.kubernetes_cluster }} in {{ . }}{{ end }} is not available: {{
              $labels.reason }}.'
            runbook_url: docs/runbook.md#quorateclusterunavailable
            summary: A cluster is unavailable.
          expr: |-
            max by (cluster, kubernetes_cluster, kind, namespace, name, reason) (quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller", type="Available", status="False", reason!~"QuorumLost|DiskFull|OutOfMemory|AllMembersLost|PartitionsUnavailable"})
            and on (cluster, kubernetes_cluster, kind, namespace, name) quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller", type="Degraded", status="True"}
          for: 5m
          keep_firing_for: 5m
          labels:
            severity: critical
        - alert: QuorateClusterHealthUnknown
          annotations:
            description: 'The health of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name
              }}{{ with $labels.kubernetes_cluster }} in {{ . }}{{ end }} is unknown: {{ $labels.reason
              }}. It may be down, and no other alert would fire.'
            runbook_url: docs/runbook.md#quorateclusterhealthunknown
            summary: A cluster's health cannot be measured.
          expr: max by (cluster, kubernetes_cluster, kind, namespace, name, reason) (quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller",
            type="Available", status="Unknown"})
          for: 10m
          keep_firing_for: 5m
          labels:
            severity: warning
        - alert: QuorateClusterUnreadable
          annotations:
            description: '{{ $labels.job }} cannot decode {{ $value }} of its clusters{{ with
              $labels.kubernetes_cluster }} in {{ . }}{{ end }}, so it does not monitor or
              manage them.'
            runbook_url: docs/runbook.md#quorateclusterunreadable
            summary: A controller cannot decode a cluster.
          expr: |-
            sum by (cluster, kubernetes_cluster, job) (quorate_objects{job=~"quorate-system/quorate-(broker-)?cluster-controller"})
            - (count by (cluster, kubernetes_cluster, job) (quorate_cluster_members_wanted{job=~"quorate-system/quorate-(broker-)?cluster-controller"}) or 0 * sum by (cluster, kubernetes_cluster, job) (quorate_objects{job=~"quorate-system/quorate-(broker-)?cluster-controller"}))
            > 0
          for: 10m
          keep_firing_for: 5m
          labels:
            severity: warning
        - alert: QuorateClusterDegraded
          annotations:
            description: '{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}{{
              with $labels.kubernetes_cluster }} in {{ . }}{{ end }} is degraded: {{ $labels.reason
              }}.'
            runbook_url: docs/runbook.md#quorateclusterdegraded
            summary: A cluster is available, but degraded.
          expr: |-
            max by (cluster, kubernetes_cluster, kind, namespace, name, reason) (quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller", type="Degraded", status="True"})
            and on (cluster, kubernetes_cluster, kind, namespace, name) quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller", type="Available", status="True"}
          for: 15m
          keep_firing_for: 5m
          labels:
            severity: warning
        - alert: QuorateStepStuck
          annotations:
            description: '{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}{{
              with $labels.kubernetes_cluster }} in {{ . }}{{ end }} is stuck: {{ $labels.reason
              }}.'
            runbook_url: docs/runbook.md#quoratestepstuck
            summary: A change to a cluster is stuck, and needs attention.
          expr: |-
            max by (cluster, kubernetes_cluster, kind, namespace, name, reason) (
              quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller", type="Progressing", status="False", reason!~"Reconciled|Paused|WaitingForWindow|RollQueued|QuorumLost|AllMembersLost|Unreachable|NoSpace|DiskFull|OutOfMemory"}
              or quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller", type="Ready", status="False", reason=~"VersionMismatch|PodPending"}
            )
          for: 5m
          keep_firing_for: 5m
          labels:
            severity: warning
        - alert: QuorateClusterPaused
          annotations:
            description: '{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}{{
              with $labels.kubernetes_cluster }} in {{ . }}{{ end }} is paused, so nothing
              is repaired or renewed.'
            runbook_url: docs/runbook.md#quorateclusterpaused
            summary: A cluster has been paused for hours.
          expr: max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller",
            type="Progressing", reason="Paused"})
          for: 6h
          keep_firing_for: 5m
          labels:
            severity: info
        - alert: QuorateQuotaNearlyFull
          annotations:
            description: '{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}{{
              with $labels.kubernetes_cluster }} in {{ . }}{{ end }} uses {{ $value | humanizePercentage
              }} of its quota.'
            runbook_url: docs/runbook.md#quoratequotanearlyfull
            summary: A database is near the size at which etcd refuses writes.
          expr: |-
            max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_database_size_bytes{job=~"quorate-system/quorate-(broker-)?cluster-controller"} / quorate_cluster_database_quota_bytes{job=~"quorate-system/quorate-(broker-)?cluster-controller"})
            >= 80 / 100
          for: 10m
          keep_firing_for: 5m
          labels:
            severity: warning
        - alert: QuorateVolumeNearlyFull
          annotations:
            description: A volume of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name
              }}{{ with $labels.kubernetes_cluster }} in {{ . }}{{ end }} is at least 85%
              full, and etcd stops when it is full.
            runbook_url: docs/runbook.md#quoratevolumenearlyfull
            summary: A member's volume is nearly full.
          expr: max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller",
            type="SpaceAvailable", reason=~"VolumeNearlyFull|DiskFull"})
          for: 10m
          keep_firing_for: 5m
          labels:
            severity: warning
        - alert: QuorateCertificateExpiring
          annotations:
            description: The {{ $labels.certificate }} certificate of the cluster {{ $labels.namespace
              }}/{{ $labels.name }}{{ with $labels.kubernetes_cluster }} in {{ . }}{{ end
              }} expires in {{ $value | humanizeDuration }}.
            runbook_url: docs/runbook.md#quoratecertificateexpiring
            summary: A certificate expires soon, and has not been renewed.
          expr: |-
            min by (kubernetes_cluster, namespace, name, certificate) (
              label_replace(quorate_certificate_expiry_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller"}, "name", "$1", "cluster", "(.+)")
            ) - time() < 7 * 86400
          for: 15m
          keep_firing_for: 5m
          labels:
            severity: warning
        - alert: QuorateCredentialsUnusable
          annotations:
            description: '{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}{{
              with $labels.kubernetes_cluster }} in {{ . }}{{ end }} lacks a usable certificate
              or password: {{ $labels.reason }}.'
            runbook_url: docs/runbook.md#quoratecredentialsunusable
            summary: A cluster's certificates or password cannot be used.
          expr: |-
            max by (cluster, kubernetes_cluster, kind, namespace, name, reason) (
              quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller", type="Secured", status!="True", reason!="Plaintext"}
              or quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller", type="Secured", reason="SecretMissing"}
            )
          for: 15m
          keep_firing_for: 5m
          labels:
            severity: warning
        - alert: QuorateBackupStale
          annotations:
            description: The backup of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name
              }}{{ with $labels.kubernetes_cluster }} in {{ . }}{{ end }} is older than its
              schedule or its continuous backup's interval allows, or there is none.
            runbook_url: docs/runbook.md#quoratebackupstale
            summary: A cluster's backups are failing or overdue.
          expr: max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller",
            type="BackedUp", status="False"})
          for: 30m
          keep_firing_for: 5m
          labels:
            severity: warning
        - alert: QuorateBackupLagging
          annotations:
            description: The continuous backup of EtcdCluster {{ $labels.namespace }}/{{ $labels.name
              }}{{ with $labels.kubernetes_cluster }} in {{ . }}{{ end }} is {{ $value | humanizeDuration
              }} behind.
            runbook_url: docs/runbook.md#quoratebackuplagging
            summary: A cluster's continuous backup is behind.
          expr: |-
            max by (kubernetes_cluster, namespace, name) (
              label_replace(quorate_backup_lag_seconds{job="quorate-system/quorate-snapshot-controller"}, "name", "$1", "cluster", "(.+)")
            ) > 5 * 60
            unless on (kubernetes_cluster, namespace, name) quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller", type="BackedUp", reason="BackupStarting"}
          for: 2m
          keep_firing_for: 5m
          labels:
            severity: warning
        - alert: QuorateBackupUnverified
          annotations:
            description: The last verification of the backup of {{ $labels.kind }} {{ $labels.namespace
              }}/{{ $labels.name }}{{ with $labels.kubernetes_cluster }} in {{ . }}{{ end
              }} failed, or could not run. The backup may not be restorable.
            runbook_url: docs/runbook.md#quoratebackupunverified
            summary: A cluster's backup failed its trial restore.
          expr: max by (cluster, kubernetes_cluster, kind, namespace, name) (quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller",
            type="BackupVerified", status="False"})
          for: 15m
          keep_firing_for: 5m
          labels:
            severity: warning
        - alert: QuorateBackupOld
          annotations:
            description: EtcdCluster {{ $labels.namespace }}/{{ $labels.name }}{{ with $labels.kubernetes_cluster
              }} in {{ . }}{{ end }} has had no good snapshot for {{ $value | humanizeDuration
              }}.
            runbook_url: docs/runbook.md#quoratebackupold
            summary: A cluster's last good snapshot is old, regardless of its schedule.
          expr: |-
            max by (kubernetes_cluster, namespace, name) (
              label_replace(quorate_snapshot_age_seconds{job="quorate-system/quorate-snapshot-controller"}, "name", "$1", "cluster", "(.+)")
            ) > 192 * 3600
            unless on (kubernetes_cluster, namespace, name) quorate_cluster_condition_timestamp_seconds{job=~"quorate-system/quorate-(broker-)?cluster-controller", type="BackedUp", reason="Dormant"}
          for: 15m
          keep_firing_for: 5m
          labels:
            severity: warning
        - alert: QuorateRequestsFailing
          annotations:
            description: '{{ $labels.job }} cannot watch or cannot write status{{ with $labels.kubernetes_cluster
              }} in {{ . }}{{ end }}, so status may be out of date.'
            runbook_url: docs/runbook.md#quoraterequestsfailing
            summary: A component's watches or status writes keep failing.
          expr: |-
            sum by (cluster, kubernetes_cluster, job) (rate(quorate_watch_errors_total{job=~"quorate-system/quorate-((cluster|member|snapshot|broker|broker-cluster)-controller|admission-guard|migrate)"}[5m])) > 0
            or sum by (cluster, kubernetes_cluster, job) (rate(quorate_status_writes_total{job=~"quorate-system/quorate-((cluster|member|snapshot|broker|broker-cluster)-controller|admission-guard|migrate)", result="failed"}[5m])) > 0
          for: 15m
          keep_firing_for: 5m
          labels:
            severity: warning
        - alert: QuorateControllerDown
          annotations:
            description: No replica of quorate-system/quorate-cluster-controller is the leader,
              or none is scraped. The status that it writes is out of date.
            runbook_url: docs/runbook.md#quoratecontrollerdown
            summary: A controller has no leader.
          expr: absent(quorate_leader{job="quorate-system/quorate-cluster-controller", kubernetes_cluster=""}
            == 1)
          for: 3m
          labels:
            component: cluster-controller
            job: quorate-system/quorate-cluster-controller
            namespace: quorate-system
            severity: critical
        - alert: QuorateControllerDown
          annotations:
            description: No replica of quorate-system/quorate-member-controller is the leader,
              or none is scraped. The status that it writes is out of date.
            runbook_url: docs/runbook.md#quoratecontrollerdown
            summary: A controller has no leader.
          expr: absent(quorate_leader{job="quorate-system/quorate-member-controller", kubernetes_cluster=""}
            == 1)
          for: 3m
          labels:
            component: member-controller
            job: quorate-system/quorate-member-controller
            namespace: quorate-system
            severity: critical
        - alert: QuorateControllerDown
          annotations:
            description: No replica of quorate-system/quorate-snapshot-controller is the leader,
              or none is scraped. The status that it writes is out of date.
            runbook_url: docs/runbook.md#quoratecontrollerdown
            summary: A controller has no leader.
          expr: absent(quorate_leader{job="quorate-system/quorate-snapshot-controller", kubernetes_cluster=""}
            == 1)
          for: 3m
          labels:
            component: snapshot-controller
            job: quorate-system/quorate-snapshot-controller
            namespace: quorate-system
            severity: critical
        - alert: QuorateControllerDown
          annotations:
            description: No replica of quorate-system/quorate-user-controller is the leader,
              or none is scraped. The status that it writes is out of date.
            runbook_url: docs/runbook.md#quoratecontrollerdown
            summary: A controller has no leader.
          expr: absent(quorate_leader{job="quorate-system/quorate-user-controller", kubernetes_cluster=""}
            == 1)
          for: 3m
          labels:
            component: user-controller
            job: quorate-system/quorate-user-controller
            namespace: quorate-system
            severity: critical
        - alert: QuorateGuardDown
          annotations:
            description: No replica of quorate-system/quorate-admission-guard has a valid
              certificate, or none is scraped.
            runbook_url: docs/runbook.md#quorateguarddown
            summary: The admission guard cannot answer.
          expr: absent(quorate_guard_certificate_expiry_timestamp_seconds{job="quorate-system/quorate-admission-guard"}
            > time())
          for: 5m
          labels:
            component: admission-guard
            job: quorate-system/quorate-admission-guard
            namespace: quorate-system
            severity: warning
        - alert: QuorateGuardUnreachable
          annotations:
            description: Only {{ $value | humanizePercentage }} of the probes that {{ $labels.job
              }} sends through the API server reach it. Deletions that do not reach it are
              not checked.
            runbook_url: docs/runbook.md#quorateguardunreachable
            summary: The API server cannot reach the admission guard.
          expr: avg by (cluster, job) (avg_over_time(quorate_guard_reachable{job="quorate-system/quorate-admission-guard"}[2m]))
            < 0.9
          for: 5m
          keep_firing_for: 5m
          labels:
            severity: warning
