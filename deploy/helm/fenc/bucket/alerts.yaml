# Added to monitoring/alerts.yaml where the replicas follow a bucket.
groups:
  - name: fenc-bucket
    rules:
      - alert: FencBucketSyncStopped
        expr: |
          time() - fenc_bucket_synced_timestamp_seconds{job='fenc'} > 300
          or up{job='fenc', endpoint='bucket-metrics'} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.pod }} is not in step with its bucket, so its models may be stale. The log of
            its container follow-bucket, or of fetch-models if it is starting, has the cause.
