{{- if .Values.models.objectStore.source -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-bucket" (include "fenc.name" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fenc.labels" . | nindent 4 }}
data:
  {{- (.Files.Glob "bucket/*.{sh,awk}").AsConfig | nindent 2 }}
{{- end }}
