{{- if and .Values.monitoring.enabled .Values.monitoring.alerts -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "fenc.monitoringMetadata" . | nindent 2 }}
spec:
  groups:
    {{- (include "fenc.scopedFile" (dict "root" . "path" "monitoring/alerts.yaml") | fromYaml).groups | toYaml | nindent 4 }}
    {{- if include "fenc.followsBucket" . }}
    {{- (include "fenc.scopedFile" (dict "root" . "path" "bucket/alerts.yaml") | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
