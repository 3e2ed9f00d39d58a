# For "promtool test rules". A case with no exp_alerts expects silence.
rule_files: [../../deploy/helm/fenc/monitoring/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: one replica goes, then the other
    interval: 1m
    input_series:
      - series: fenc_model_loads_total{job="fenc", instance="a"}
        values: 1x5 stale
      - series: fenc_model_loads_total{job="fenc", instance="b"}
        values: 1x20 stale
    alert_rule_test:
      - {alertname: FencDown, eval_time: 20m}
      - {alertname: FencDown, eval_time: 24m}
      - alertname: FencDown
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: critical, job: fenc}
            exp_annotations:
              summary: No replica of fenc is up, or Prometheus cannot scrape any.

  - name: 2% of one model's requests are slow, and 0.5% of another's
    interval: 1m
    input_series:
      - series: fenc_request_duration_seconds_bucket{job="fenc", model="ads", le="0.1"}
        values: 0+980x20
      - series: fenc_request_duration_seconds_bucket{job="fenc", model="ads", le="0.25"}
        values: 0+1000x20
      - series: fenc_request_duration_seconds_bucket{job="fenc", model="ads", le="+Inf"}
        values: 0+1000x20
      - series: fenc_request_duration_seconds_bucket{job="fenc", model="quick", le="0.1"}
        values: 0+995x20
      - series: fenc_request_duration_seconds_bucket{job="fenc", model="quick", le="0.25"}
        values: 0+1000x20
      - series: fenc_request_duration_seconds_bucket{job="fenc", model="quick", le="+Inf"}
        values: 0+1000x20
    alert_rule_test:
      - {alertname: FencHighLatency, eval_time: 9m}
      - alertname: FencHighLatency
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: fenc, model: ads}
            exp_annotations:
              summary: >-
                The 99th percentile of ads is 175ms. If the time is in the queue or decode stage, add replicas.

  - name: a tenth of a model's requests fail, and others reach no model
    interval: 1m
    input_series:
      - series: fenc_requests_total{job="fenc", model="ads", code="OK"}
        values: 0+900x20
      - series: fenc_requests_total{job="fenc", model="ads", code="UNAVAILABLE"}
        values: 0+100x20
      - series: fenc_requests_total{job="fenc", code="NOT_FOUND"}
        values: 0+100x20
    alert_rule_test:
      - {alertname: FencHighErrorRate, eval_time: 4m}
      - alertname: FencHighErrorRate
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: fenc, model: ads}
            exp_annotations:
              summary: 10% of the requests for ads fail.
          - exp_labels: {severity: critical, job: fenc}
            exp_annotations:
              summary: Requests name a model that is not served, lack a valid token, or expire unread.

  - name: few failures, many cancellations and a stray request
    interval: 1m
    input_series:
      - series: fenc_requests_total{job="fenc", model="ads", code="OK"}
        values: 0+600x20
      - series: fenc_requests_total{job="fenc", model="ads", code="CANCELLED"}
        values: 0+360x20
      - series: fenc_requests_total{job="fenc", model="ads", code="INVALID_ARGUMENT"}
        values: 0+40x20
      - series: fenc_requests_total{job="fenc", code="NOT_FOUND"}
        values: 0+1x20
    alert_rule_test:
      - {alertname: FencHighErrorRate, eval_time: 20m}

  - name: after two hours, misses go from 1% to 31% in one table
    interval: 1m
    input_series:
      - series: fenc_lookup_keys_total{job="fenc", model="ads", table="ids", feature="user"}
        values: 0+1000x170
      - series: fenc_lookup_misses_total{job="fenc", model="ads", table="ids", feature="user"}
        values: 0+10x120 1510+310x49
      # This one has always missed half.
      - series: fenc_lookup_keys_total{job="fenc", model="ads", table="query"}
        values: 0+1000x170
      - series: fenc_lookup_misses_total{job="fenc", model="ads", table="query"}
        values: 0+500x170
      # This one has too few keys to tell.
      - series: fenc_lookup_keys_total{job="fenc", model="ads", table="rare"}
        values: 0+2x170
      - series: fenc_lookup_misses_total{job="fenc", model="ads", table="rare"}
        values: 0x120 1+1x49
    alert_rule_test:
      - {alertname: FencUnknownKeyDrift, eval_time: 45m}
      - {alertname: FencUnknownKeyDrift, eval_time: 130m}
      - alertname: FencUnknownKeyDrift
        eval_time: 160m
        exp_alerts:
          - exp_labels: {severity: warning, job: fenc, model: ads, table: ids, feature: user}
            exp_annotations:
              summary: >-
                Unknown keys for user of ads have risen by 30% of all keys. Table ids may be stale.

  - name: a version fails on both replicas and is then mended; another is caught mid-copy
    interval: 1m
    input_series:
      - series: fenc_model_load_failed{job="fenc", instance="a", model="ads", version="2", reason="invalid"}
        values: 1x10 stale
      - series: fenc_model_load_failed{job="fenc", instance="b", model="ads", version="2", reason="invalid"}
        values: 1x10 stale
      - series: fenc_model_load_failed{job="fenc", instance="a", model="cities", version="1", reason="changing"}
        values: _x6 1 1 1 stale
    alert_rule_test:
      - alertname: FencModelLoadFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: fenc, model: ads, version: "2", reason: invalid}
            exp_annotations:
              summary: >-
                Version 2 of ads failed to load (invalid). "fenc models" has the cause.
                A replica that starts now needs another version that loads.
      - {alertname: FencModelLoadFailed, eval_time: 12m}

  - name: a token file stays cut, while a certificate is replaced just before its key
    interval: 1m
    input_series:
      - series: fenc_secret_reload_failed{job="fenc", secret="tokens"}
        values: 1x10 0x10
      - series: fenc_secret_reload_failed{job="fenc", secret="certificates"}
        values: 0x6 1 1 0x10
    alert_rule_test:
      - alertname: FencSecretReloadFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: fenc, secret: tokens}
            exp_annotations:
              summary: >-
                The files of the tokens cannot be used, so earlier ones are still in force.
                The log has the cause. A replica that starts now may exit on them.
      - {alertname: FencSecretReloadFailed, eval_time: 15m}

  - name: one of two models has nodes on the CPU, until it is replaced
    interval: 1m
    input_series:
      - series: fenc_cpu_fallback_nodes{job="fenc", model="ads", version="1"}
        values: 3x10 0x10
      - series: fenc_cpu_fallback_nodes{job="fenc", model="photos", version="1"}
        values: 0x20
    alert_rule_test:
      - alertname: FencCpuFallback
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: info, job: fenc, model: ads, version: "1"}
            exp_annotations:
              summary: >-
                Version 1 of ads runs 3 of its nodes in ONNX Runtime, or on the CPU in place of the GPU.
                "fenc describe" has the reasons.
      - {alertname: FencCpuFallback, eval_time: 20m}
