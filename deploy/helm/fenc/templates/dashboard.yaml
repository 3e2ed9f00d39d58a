{{- if .Values.monitoring.enabled -}}
{{- $dashboard := include "fenc.scopedFile" (dict "root" . "path" "monitoring/dashboard.json") | mustFromJson -}}
{{- /* Grafana wants each release's dashboard to have a title, a uid and a file of its own. */ -}}
{{- $title := printf "fenc: %s/%s" .Release.Namespace .Release.Name -}}
{{- $uid := printf "fenc-%s" (sha256sum $title | trunc 12) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" (include "fenc.name" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fenc.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  {{ $uid }}.json: {{ merge (dict "title" $title "uid" $uid) $dashboard | toJson | quote }}
{{- end }}
