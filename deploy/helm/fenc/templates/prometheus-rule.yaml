{{- if and .Values.monitoring.enabled .Values.monitoring.alerts -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "fenc.monitoringMetadata" . | nindent 2 }}
spec:
  {{- include "fenc.scopedFile" (dict "root" . "path" "monitoring/alerts.yaml") | fromYaml | toYaml | nindent 2 }}
{{- end }}
