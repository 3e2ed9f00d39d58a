apiVersion: 1
providers:
  - name: fenc
    type: file
    options:
      path: /etc/grafana/dashboards
