global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  # The alerts and the dashboard select this name.
  - job_name: fenc
    static_configs:
      - targets: ["fenc:8002"]
