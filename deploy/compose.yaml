# fenc on the CPU, with Prometheus and Grafana. compose.gpu.yaml adds a GPU.
name: fenc

services:
  fenc:
    image: fenc:0.2.0
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [--model-repository=/models, --host=0.0.0.0, --http-port=8000, --device=cpu]
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:8001:8001", "127.0.0.1:8002:8002"]
    volumes:
      - type: bind
        source: ${FENC_MODELS:?set it to the absolute path of a folder of models}
        target: /models
        read_only: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # The server's exit timeout, and 5 s to exit.
    stop_grace_period: 25s

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./helm/fenc/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.3.1
    ports: ["127.0.0.1:3000:3000"]
    # Anyone who can reach it may look, and nobody logs in.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fenc.json
    volumes:
      - ./compose/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/fenc.yaml:ro
      - ./compose/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/fenc.yaml:ro
      - ./helm/fenc/monitoring/dashboard.json:/etc/grafana/dashboards/fenc.json:ro
