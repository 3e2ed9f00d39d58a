{{- define "fenc.monitoringMetadata" -}}
{{- include "fenc.metadata" . | fromYaml | merge (dict "labels" (deepCopy (.Values.monitoring.labels | default dict))) | toYaml -}}
{{- end }}

{{/*
Narrows a file's queries to this release, so that two releases do not alert on each other.
The Prometheus Operator names the job after the Service.
*/}}
{{- define "fenc.scopedFile" -}}
{{- $scope := printf "job='%s', namespace='%s'" (include "fenc.name" .root) .root.Release.Namespace -}}
{{- .root.Files.Get .path | replace "job='fenc'" $scope -}}
{{- end }}
