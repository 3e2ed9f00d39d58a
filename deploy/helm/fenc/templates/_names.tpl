{{/* Short enough to take "-headless" and stay a DNS label. */}}
{{- define "fenc.name" -}}
{{- $name := contains "fenc" .Release.Name | ternary .Release.Name (print .Release.Name "-fenc") -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "fenc.selector" -}}
app.kubernetes.io/name: fenc
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fenc.labels" -}}
{{ include "fenc.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{- define "fenc.metadata" -}}
name: {{ include "fenc.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "fenc.labels" . | nindent 2 }}
{{- end }}
