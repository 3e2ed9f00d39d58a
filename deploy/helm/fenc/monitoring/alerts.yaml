# Every selector names the job in the same words, which the chart replaces with its release's.
groups:
  - name: fenc
    rules:
      - alert: FencDown
        expr: absent(fenc_model_loads_total{job='fenc'})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of {{ $labels.job }} is up, or Prometheus cannot scrape any.

      - alert: FencHighLatency
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, model, le) (
            rate(fenc_request_duration_seconds_bucket{job='fenc'}[5m])
          )) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            The 99th percentile of {{ $labels.model }} is {{ $value | humanizeDuration }}.
            If the time is in the queue or decode stage, add replicas.

      # Requests that reach no model always fail, so a stray few are let pass.
      - alert: FencHighErrorRate
        expr: |
          (
            sum by (namespace, job, model) (
              increase(fenc_requests_total{job='fenc', code!~'OK|CANCELLED'}[5m])
            ) > 10
          )
          / sum by (namespace, job, model) (increase(fenc_requests_total{job='fenc'}[5m]))
          > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ with $labels.model }}{{ $value | humanizePercentage }} of the requests for {{ . }} fail.
            {{- else }}Requests name a model that is not served, lack a valid token, or expire unread.{{ end }}

      # Some tables always miss often, so each is compared with its own past day.
      - alert: FencUnknownKeyDrift
        expr: |
          sum by (namespace, job, model, table, feature) (increase(fenc_lookup_misses_total{job='fenc'}[15m]))
          / (sum by (namespace, job, model, table, feature) (increase(fenc_lookup_keys_total{job='fenc'}[15m])) > 1000)
          -
          sum by (namespace, job, model, table, feature) (increase(fenc_lookup_misses_total{job='fenc'}[1d] offset 1h))
          / sum by (namespace, job, model, table, feature) (increase(fenc_lookup_keys_total{job='fenc'}[1d] offset 1h))
          > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            Unknown keys for {{ or $labels.feature "a feature" }} of {{ $labels.model }} have risen by
            {{ $value | humanizePercentage }} of all keys. Table {{ $labels.table }} may be stale.

      - alert: FencModelLoadFailed
        expr: max by (namespace, job, model, version, reason) (fenc_model_load_failed{job='fenc'}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Version {{ $labels.version }} of {{ $labels.model }}, or an update of its tables, failed to load
            ({{ $labels.reason }}). "fenc models" has the cause. A replica that starts now may fail on it.

      # Replicas poll and are scraped at different moments, so under a stream of updates they never
      # agree. Each is compared with what another has had throughout the last five minutes, which
      # also lets the numbers go down, as they do in a rollback.
      - alert: FencUpdateLag
        expr: |
          fenc_table_update{job='fenc'}
          < on (namespace, job, model, version) group_left
          max by (namespace, job, model, version) (min_over_time(fenc_table_update{job='fenc'}[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.pod $labels.instance }} is at update {{ $value | printf "%.0f" }} of {{ $labels.model }},
            far behind another replica, so their answers differ. Compare their files.

      # A stopped writer, or files that reach no replica, show only as a growing age. No age is wrong
      # for every table, so this is for those that were fresh in most hours of the day before.
      - alert: FencUpdatesStopped
        expr: |
          min by (namespace, job, model) (fenc_table_update_age_seconds{job='fenc'}) > 3 * 3600
          and
          count_over_time(
            (min by (namespace, job, model) (fenc_table_update_age_seconds{job='fenc'}) < 3600)[1d:1h] offset 3h
          ) >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The last update of {{ $labels.model }} is {{ $value | humanizeDuration }} old, where it had
            one every hour. Check its writer, and that the files reach the replicas.

      # A replica that has no version of the model yet, as it is starting, does not count.
      - alert: FencVersionsDiffer
        expr: |
          min by (namespace, job, model) (count by (namespace, job, model, version) (fenc_table_update{job='fenc'}))
          < count by (namespace, job, model) (count by (namespace, job, model, instance) (fenc_table_update{job='fenc'}))
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            The replicas serve different versions of {{ $labels.model }}, so their answers differ.
            Compare what "fenc models" gives for each.

      - alert: FencSecretReloadFailed
        expr: max by (namespace, job, secret) (fenc_secret_reload_failed{job='fenc'}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The files of the {{ $labels.secret }} cannot be used, so earlier ones are still in force.
            The log has the cause. A replica that starts now may exit on them.

      # Without a GPU, ONNX Runtime's nodes run where all the others do.
      - alert: FencCpuFallback
        expr: |
          max by (namespace, job, model, version) (
            fenc_cpu_fallback_nodes{job='fenc'} and on (instance) fenc_gpu_memory_total_bytes{job='fenc'}
          ) > 0
        for: 5m
        labels:
          severity: info
        annotations:
          summary: >-
            Version {{ $labels.version }} of {{ $labels.model }} runs {{ $value }} of its nodes in ONNX
            Runtime, or on the CPU in place of the GPU. "fenc describe" has the reasons.

      # Of the files that were meant for the GPU's decoder. Others, such as PNG, are not fallbacks.
      - alert: FencImageDecoderFallback
        expr: |
          (increase(fenc_image_decoder_fallbacks_total{job='fenc'}[15m]) > 100)
          / (
            increase(fenc_image_decoder_fallbacks_total{job='fenc'}[15m])
            + sum without (decoder) (increase(fenc_images_decoded_total{job='fenc', decoder!='cpu'}[15m]))
          ) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.pod $labels.instance }} decodes {{ $value | humanizePercentage }} of the GPU's JPEG
            files on the CPU, because nvJPEG is missing or fails on them.

      # The pinned pool has no alert: a call that finds it full does not wait.
      - alert: FencGpuPoolExhausted
        expr: |
          (sum without (pool) (increase(fenc_pool_exhausted_total{job='fenc', pool='gpu'}[5m])) > 10)
          / sum without (model, version, device) (increase(fenc_device_requests_total{job='fenc', device='cuda'}[5m]))
          > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            Calls on {{ or $labels.pod $labels.instance }} often wait for working memory on the GPU.
            Raise --cuda-memory-pool-byte-size, or add replicas.

      # A full GPU does no harm in itself, as the pools are set aside at the start. But a model is
      # loaded beside the one that it replaces.
      - alert: FencGpuMemoryLow
        expr: |
          max without (version) (sum without (table, device) (fenc_table_bytes{job='fenc', device='cuda'}))
          > ignoring (model) group_left ()
          (fenc_gpu_memory_total_bytes{job='fenc'} - fenc_gpu_memory_used_bytes{job='fenc'})
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            The GPU of {{ or $labels.pod $labels.instance }} has no room for a second copy of the tables of
            {{ $labels.model }} ({{ $value | humanize1024 }}B), so a new version or a compaction would not load.
