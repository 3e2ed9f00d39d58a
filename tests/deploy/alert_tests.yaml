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
                Version 2 of ads, or an update of its tables, failed to load (invalid).
                "fenc models" has the cause. A replica that starts now may fail on it.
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

  - name: one of two models has nodes on the CPU, until it is replaced; another replica has no GPU
    interval: 1m
    input_series:
      - series: fenc_gpu_memory_total_bytes{job="fenc", instance="a"}
        values: 1000x20
      - series: fenc_cpu_fallback_nodes{job="fenc", instance="a", model="ads", version="1"}
        values: 3x10 0x10
      - series: fenc_cpu_fallback_nodes{job="fenc", instance="a", model="photos", version="1"}
        values: 0x20
      - series: fenc_cpu_fallback_nodes{job="fenc", instance="b", model="trees", version="1"}
        values: 1x20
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

  - name: in a stream of updates one replica is always a little behind, and one sticks for half an hour
    interval: 1m
    input_series:
      - series: fenc_table_update{job="fenc", instance="a", model="ads", version="1"}
        values: 2000000+100x60
      - series: fenc_table_update{job="fenc", instance="b", model="ads", version="1"}
        values: 1999950+100x60
      - series: fenc_table_update{job="fenc", instance="c", pod="ads-2", model="ads", version="1"}
        values: 2000000+100x10 2001000x29 2004100+100x19
    alert_rule_test:
      - {alertname: FencUpdateLag, eval_time: 10m}
      - {alertname: FencUpdateLag, eval_time: 20m}
      - alertname: FencUpdateLag
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: fenc, instance: c, pod: ads-2, model: ads, version: "1"}
            exp_annotations:
              summary: >-
                ads-2 is at update 2001000 of ads, far behind another replica, so their answers differ.
                Compare their files.
      - {alertname: FencUpdateLag, eval_time: 45m}

  - name: one replica misses a table's only update
    interval: 1m
    input_series:
      - series: fenc_table_update{job="fenc", instance="a", model="ads", version="1"}
        values: 0x5 1x30
      - series: fenc_table_update{job="fenc", instance="b", model="ads", version="1"}
        values: 0x36
    alert_rule_test:
      - {alertname: FencUpdateLag, eval_time: 15m}
      - alertname: FencUpdateLag
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: fenc, instance: b, model: ads, version: "1"}
            exp_annotations:
              summary: >-
                b is at update 0 of ads, far behind another replica, so their answers differ.
                Compare their files.

  - name: the numbers start again in mid-stream, and another version has lower ones
    interval: 1m
    input_series:
      - series: fenc_table_update{job="fenc", instance="a", model="ads", version="1"}
        values: 5000+100x9 50+100x30
      - series: fenc_table_update{job="fenc", instance="b", model="ads", version="1"}
        values: 4950+100x10 100+100x29
      - series: fenc_table_update{job="fenc", instance="a", model="ads", version="2"}
        values: 3x40
      - series: fenc_table_update{job="fenc", instance="b", model="ads", version="2"}
        values: 3x40
    alert_rule_test:
      - {alertname: FencUpdateLag, eval_time: 12m}
      - {alertname: FencUpdateLag, eval_time: 19m}
      - {alertname: FencUpdateLag, eval_time: 21m}
      - {alertname: FencUpdateLag, eval_time: 25m}
      - {alertname: FencUpdateLag, eval_time: 40m}

  - name: a table that was updated all day is no longer
    interval: 5m
    input_series:
      - series: fenc_table_update_age_seconds{job="fenc", instance="a", model="ads", version="1"}
        values: 60x360 300+300x120
      # This one is updated once a day.
      - series: fenc_table_update_age_seconds{job="fenc", instance="a", model="daily", version="1"}
        values: 0+300x287 0+300x192
      # This one has had a burst of updates, for six hours.
      - series: fenc_table_update_age_seconds{job="fenc", instance="a", model="burst", version="1"}
        values: _x288 60x72 300+300x120
      # This one is stuck on one replica alone, which is another alert's matter.
      - series: fenc_table_update_age_seconds{job="fenc", instance="a", model="users", version="1"}
        values: 60x481
      - series: fenc_table_update_age_seconds{job="fenc", instance="b", model="users", version="1"}
        values: 60x360 300+300x120
    alert_rule_test:
      - {alertname: FencUpdatesStopped, eval_time: 28h}
      - {alertname: FencUpdatesStopped, eval_time: 32h}
      - alertname: FencUpdatesStopped
        eval_time: 34h
        exp_alerts:
          - exp_labels: {severity: warning, job: fenc, model: ads}
            exp_annotations:
              summary: >-
                The last update of ads is 4h 0m 0s old, where it had one every hour.
                Check its writer, and that the files reach the replicas.
      - {alertname: FencUpdatesStopped, eval_time: 40h}

  - name: one replica stays on an old version for 45 minutes
    interval: 1m
    input_series:
      - series: fenc_table_update{job="fenc", instance="a", model="ads", version="1"}
        values: 0x5 stale
      - series: fenc_table_update{job="fenc", instance="a", model="ads", version="2"}
        values: _x6 0x60
      - series: fenc_table_update{job="fenc", instance="b", model="ads", version="1"}
        values: 0x50 stale
      - series: fenc_table_update{job="fenc", instance="b", model="ads", version="2"}
        values: _x51 0x15
      # Both serve two versions of this one.
      - series: fenc_table_update{job="fenc", instance="a", model="users", version="1"}
        values: 0x66
      - series: fenc_table_update{job="fenc", instance="a", model="users", version="2"}
        values: 0x66
      - series: fenc_table_update{job="fenc", instance="b", model="users", version="1"}
        values: 0x66
      - series: fenc_table_update{job="fenc", instance="b", model="users", version="2"}
        values: 0x66
      # This replica has only loaded one of the models so far.
      - series: fenc_table_update{job="fenc", instance="c", model="users", version="1"}
        values: 0x66
      - series: fenc_table_update{job="fenc", instance="c", model="users", version="2"}
        values: 0x66
    alert_rule_test:
      - {alertname: FencVersionsDiffer, eval_time: 30m}
      - alertname: FencVersionsDiffer
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: fenc, model: ads}
            exp_annotations:
              summary: >-
                The replicas serve different versions of ads, so their answers differ.
                Compare what "fenc models" gives for each.
      - {alertname: FencVersionsDiffer, eval_time: 55m}

  - name: one replica lacks nvJPEG, and most of its files are PNG
    interval: 1m
    input_series:
      - series: fenc_image_decoder_fallbacks_total{job="fenc", instance="a"}
        values: 0+50x40
      - series: fenc_images_decoded_total{job="fenc", instance="a", decoder="gpu_hardware"}
        values: 0+0x40
      - series: fenc_images_decoded_total{job="fenc", instance="a", decoder="cpu"}
        values: 0+1000x40
      # nvJPEG fails on one file in a hundred.
      - series: fenc_image_decoder_fallbacks_total{job="fenc", instance="b"}
        values: 0+10x40
      - series: fenc_images_decoded_total{job="fenc", instance="b", decoder="gpu_hardware"}
        values: 0+990x40
      - series: fenc_images_decoded_total{job="fenc", instance="b", decoder="cpu"}
        values: 0+10x40
      # Too few files to tell.
      - series: fenc_image_decoder_fallbacks_total{job="fenc", instance="c"}
        values: 0+1x40
      - series: fenc_images_decoded_total{job="fenc", instance="c", decoder="gpu_hardware"}
        values: 0+0x40
      - series: fenc_images_decoded_total{job="fenc", instance="c", decoder="cpu"}
        values: 0+1x40
      # No GPU.
      - series: fenc_image_decoder_fallbacks_total{job="fenc", instance="d"}
        values: 0+0x40
      - series: fenc_images_decoded_total{job="fenc", instance="d", decoder="gpu_hardware"}
        values: 0+0x40
      - series: fenc_images_decoded_total{job="fenc", instance="d", decoder="cpu"}
        values: 0+1000x40
    alert_rule_test:
      - {alertname: FencImageDecoderFallback, eval_time: 15m}
      - alertname: FencImageDecoderFallback
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: fenc, instance: a}
            exp_annotations:
              summary: >-
                a decodes 100% of the GPU's JPEG files on the CPU, because nvJPEG is missing or fails on them.

  - name: on one replica a tenth of the GPU's calls wait for its pool
    interval: 1m
    input_series:
      - series: fenc_pool_exhausted_total{job="fenc", instance="a", pool="gpu"}
        values: 0+100x30
      - series: fenc_device_requests_total{job="fenc", instance="a", model="ads", version="1", device="cuda"}
        values: 0+1000x30
      - series: fenc_device_requests_total{job="fenc", instance="a", model="ads", version="1", device="cpu"}
        values: 0+9000x30
      # One call in a hundred waits, and none gets pinned memory.
      - series: fenc_pool_exhausted_total{job="fenc", instance="b", pool="gpu"}
        values: 0+10x30
      - series: fenc_pool_exhausted_total{job="fenc", instance="b", pool="pinned"}
        values: 0+1000x30
      - series: fenc_device_requests_total{job="fenc", instance="b", model="ads", version="1", device="cuda"}
        values: 0+1000x30
      # A burst.
      - series: fenc_pool_exhausted_total{job="fenc", instance="c", pool="gpu"}
        values: 0x10 900x20
      - series: fenc_device_requests_total{job="fenc", instance="c", model="ads", version="1", device="cuda"}
        values: 0+1000x30
    alert_rule_test:
      - {alertname: FencGpuPoolExhausted, eval_time: 12m}
      - alertname: FencGpuPoolExhausted
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: fenc, instance: a}
            exp_annotations:
              summary: >-
                Calls on a often wait for working memory on the GPU.
                Raise --cuda-memory-pool-byte-size, or add replicas.

  - name: 5 GiB of a GPU are free, and one model's two tables take 6
    interval: 1m
    input_series:
      - series: fenc_gpu_memory_total_bytes{job="fenc", instance="a"}
        values: 17179869184x40
      - series: fenc_gpu_memory_used_bytes{job="fenc", instance="a"}
        values: 11811160064x40
      - series: fenc_table_bytes{job="fenc", instance="a", model="ads", version="1", table="users", device="cuda"}
        values: 3221225472x40
      - series: fenc_table_bytes{job="fenc", instance="a", model="ads", version="1", table="items", device="cuda"}
        values: 3221225472x40
      # This one would fit. Its copy on the host does not count.
      - series: fenc_table_bytes{job="fenc", instance="a", model="cities", version="1", table="names", device="cuda"}
        values: 3221225472x40
      - series: fenc_table_bytes{job="fenc", instance="a", model="cities", version="1", table="names", device="cpu"}
        values: 3221225472x40
      # This GPU is only full while a model loads.
      - series: fenc_gpu_memory_total_bytes{job="fenc", instance="b"}
        values: 17179869184x40
      - series: fenc_gpu_memory_used_bytes{job="fenc", instance="b"}
        values: 8589934592x29 15032385536x4 8589934592x5
      - series: fenc_table_bytes{job="fenc", instance="b", model="ads", version="1", table="users", device="cuda"}
        values: 6442450944x40
      # No GPU.
      - series: fenc_table_bytes{job="fenc", instance="c", model="ads", version="1", table="users", device="cpu"}
        values: 64424509440x40
    alert_rule_test:
      - {alertname: FencGpuMemoryLow, eval_time: 25m}
      - alertname: FencGpuMemoryLow
        eval_time: 33m
        exp_alerts:
          - exp_labels: {severity: warning, job: fenc, instance: a, model: ads}
            exp_annotations:
              summary: >-
                The GPU of a has no room for a second copy of the tables of ads (6GiB),
                so a new version or a compaction would not load.
