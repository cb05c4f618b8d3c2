# Prometheus rules for Warren. They take one job for one cluster.
groups:
  - name: warren
    rules:
      - alert: WarrenShardWithoutLeader
        expr: max by (job, shard) (warren_shard_has_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Shard {{ $labels.shard }} has no leader, so its queues are unavailable (shard 0: the whole cluster)."
      - alert: WarrenNodeNotReady
        expr: warren_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot serve clients, or has not caught up."
      - alert: WarrenNodeUnreachable
        expr: max by (job) (rabbitmq_unreachable_cluster_peers_count) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes are down."
      - alert: WarrenReplicaOffline
        expr: max by (job, shard, replica) (warren_replica_online) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The replica of shard {{ $labels.shard }} on {{ $labels.replica }} does not answer."
      - alert: WarrenReplicaLagging
        expr: max by (job, shard, replica) (warren_replica_lag_entries) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The replica of shard {{ $labels.shard }} on {{ $labels.replica }} is not keeping up."
      - alert: WarrenFrequentElections
        expr: max by (job, shard) (increase(warren_shard_elections_total[15m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} keeps changing its leader; check the network, disks and CPU limits."
      - alert: WarrenMemoryAlarm
        expr: rabbitmq_alarms_memory_used_watermark == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} blocks its publishers for lack of memory."
      - alert: WarrenDiskAlarm
        expr: rabbitmq_alarms_free_disk_space_watermark == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "All publishers are blocked because {{ $labels.instance }} is short of disk space."
      - alert: WarrenDiskFillingUp
        expr: predict_linear(rabbitmq_disk_space_available_bytes[1h], 4 * 3600) < rabbitmq_disk_space_available_limit_bytes
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} will reach its limit within four hours."
      - alert: WarrenSlowConfirms
        expr: histogram_quantile(0.99, rate(warren_confirm_latency_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Confirms on {{ $labels.instance }} take more than half a second."
      - alert: WarrenSlowDisk
        expr: histogram_quantile(0.99, rate(warren_fsync_latency_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs on {{ $labels.instance }} take more than 100 ms."
      - alert: WarrenMessagesDropped
        expr: sum by (job, reason) (increase(warren_messages_dropped_total{reason=~"delivery_limit|unroutable|cycle"}[10m])) > 0
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: "Messages were dropped ({{ $labels.reason }}); check the dead-letter exchanges."
      - alert: WarrenUnroutablePublishes
        expr: sum by (job) (increase(warren_messages_unroutable_total[5m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Clients publish messages that match no queue."
      - alert: WarrenDeadLettersStuck
        expr: max by (job, shard) (min_over_time(warren_dead_letters_pending[10m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Dead letters of shard {{ $labels.shard }} wait for a queue that is full or down."
      - alert: WarrenDescriptorsRunningOut
        expr: process_open_fds / process_max_fds > 0.8 and on (job, instance) warren_ready
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses over 80% of its file descriptors."
