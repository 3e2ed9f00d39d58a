{{/* Not empty if the pods have the sidecar. */}}
{{- define "fenc.followsBucket" -}}
{{- if and .Values.models.objectStore.source .Values.models.objectStore.follow }}true{{ end -}}
{{- end }}

{{/* What the init container and the sidecar have in common. It takes the root, and sync.sh's mode. */}}
{{- define "fenc.bucketContainer" -}}
{{- $store := .root.Values.models.objectStore -}}
image: {{ quote $store.image }}
command: [sh, /scripts/sync.sh]
args:
  - {{ .mode }}
  - {{ quote $store.source }}
  - /models
  - {{ $store.intervalSeconds | default 10 | quote }}
  - /secrets/bucket
  {{- if eq .mode "follow" }}
  - ":8004"
  {{- end }}
{{- with .root.Values.env }}
env: {{ toJson . }}
{{- end }}
securityContext:
  {{- include "fenc.containerSecurity" . | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - name: models
    mountPath: /models
  - name: bucket-scripts
    mountPath: /scripts
    readOnly: true
  {{- if $store.secretName }}
  - name: bucket-secret
    mountPath: /secrets/bucket
    readOnly: true
  {{- end }}
{{- end }}
