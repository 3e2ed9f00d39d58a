{{- if .Values.monitoring.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "fenc.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "fenc.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: 15s
    {{- if include "fenc.followsBucket" . }}
    - port: bucket-metrics
      interval: 15s
    {{- end }}
{{- end }}
