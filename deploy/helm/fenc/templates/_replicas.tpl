{{/*
The Deployment's `replicas` under autoscaling, or nothing if the autoscaler alone sets it.

A new release leaves the field out. One that is already running cannot: Kubernetes resets a field
that an upgrade removes, here to 1. So its upgrades repeat the number that is running, and its
autoscaler has an annotation to say that they must. With server-side apply that ends once
the autoscaler has changed the number, since the field is then no longer Helm's to remove.
*/}}
{{- define "fenc.runningReplicas" -}}
{{- $name := include "fenc.name" . -}}
{{- $autoscaler := lookup "autoscaling/v2" "HorizontalPodAutoscaler" .Release.Namespace $name -}}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace $name -}}
  {{- $handedOver := false -}}
  {{- range .metadata.managedFields -}}
    {{- $fields := dig "fieldsV1" "f:spec" dict . -}}
    {{- if and (eq .operation "Apply") (hasKey $fields "f:selector") -}}
      {{- $handedOver = not (hasKey $fields "f:replicas") -}}
    {{- end -}}
  {{- end -}}
  {{- if $handedOver -}}
  {{- else if not $autoscaler -}}
    {{- max .spec.replicas $.Values.replicas -}}
  {{- else if dig "metadata" "annotations" "fenc/upgrades-keep-replicas" "" $autoscaler -}}
    {{- .spec.replicas -}}
  {{- end -}}
{{- end -}}
{{- end }}
