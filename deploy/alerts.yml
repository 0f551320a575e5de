# Prometheus rules for one cluster, whose servers are all scraped by a job named minihdfs.
groups:
  - name: minihdfs
    rules:
      - alert: MinihdfsHasNoLeader
        expr: absent(minihdfs_namenode_is_leader == 1)
        for: 1m
        labels: { severity: critical }
        annotations: { summary: No NameNode leads. Start those that are down. }
      - alert: MinihdfsDataUnreadable
        expr: minihdfs_blocks_unreadable > 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: Some blocks have no good replica. `hdfs fsck` lists the files. }
      - alert: MinihdfsRepairStuck
        expr: minihdfs_blocks_under_replicated > 0
        for: 1h
        labels: { severity: warning }
        annotations: { summary: Blocks have lacked a copy for an hour. Add a node or free some space. }
      - alert: MinihdfsNodeDown
        expr: minihdfs_datanode_live == 0 or minihdfs_namenode_live == 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.node }} is silent. See `hdfs admin report`." }
      - alert: MinihdfsDiskFailed
        expr: minihdfs_disk_failed == 1
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.disk }} is out of use. Replace it, and restart the node with --new-disks." }
      - alert: MinihdfsNearlyFull
        expr: minihdfs_available_bytes / (minihdfs_available_bytes + minihdfs_used_bytes) < 0.1
        for: 15m
        labels: { severity: warning }
        annotations: { summary: Less than a tenth of the space is left. }
      - alert: MinihdfsCertificateEnding
        expr: minihdfs_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: { severity: warning }
        annotations: { summary: A certificate is not being renewed. Run `hdfs doctor`. }
