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
            Version {{ $labels.version }} of {{ $labels.model }} failed to load ({{ $labels.reason }}).
            "fenc models" has the cause. A replica that starts now needs another version that loads.

      - alert: FencSecretReloadFailed
        expr: max by (namespace, job, secret) (fenc_secret_reload_failed{job='fenc'}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The files of the {{ $labels.secret }} cannot be used, so earlier ones are still in force.
            The log has the cause. A replica that starts now may exit on them.

      - alert: FencCpuFallback
        expr: max by (namespace, job, model, version) (fenc_cpu_fallback_nodes{job='fenc'}) > 0
        for: 5m
        labels:
          severity: info
        annotations:
          summary: >-
            Version {{ $labels.version }} of {{ $labels.model }} runs {{ $value }} of its nodes in ONNX
            Runtime, or on the CPU in place of the GPU. "fenc describe" has the reasons.
