{{/* The mistakes for which a schema has no clear message. */}}
{{- define "fenc.checkValues" -}}
{{- $flags := include "fenc.flags" . | fromYamlArray -}}
{{- with .Values -}}

{{- if not .image.repository -}}
  {{- fail "image.repository is missing: no image is published, so push yours and name it here" -}}
{{- end -}}

{{- $sources := list -}}
{{- range $name, $value := dict "models.volume" .models.volume "models.configMap" .models.configMap "models.objectStore.source" .models.objectStore.source -}}
  {{- if $value }}{{ $sources = append $sources $name }}{{ end -}}
{{- end -}}
{{- if not $sources -}}
  {{- fail "there are no models: set models.volume, models.configMap or models.objectStore.source" -}}
{{- else if gt (len $sources) 1 -}}
  {{- fail (printf "%s are set, but the models have one source" (join " and " $sources)) -}}
{{- end -}}
{{- if and .models.objectStore.secretName (not .models.objectStore.source) -}}
  {{- fail "models.objectStore.secretName needs models.objectStore.source" -}}
{{- end -}}
{{- with regexFind ",(secret_access_key|session_token|sse_customer_key(_base64)?|service_account_credentials|(access_)?token|key|sas_url|connection_string|client_secret|(client_certificate_)?password|pass)=" (.models.objectStore.source | default "") -}}
  {{- fail (printf "models.objectStore.source has the option %s, which would show in the pod's arguments and log; put it in the Secret that models.objectStore.secretName names" (trimAll ",=" .)) -}}
{{- end -}}

{{- range $name, $count := .resources.limits -}}
  {{- if not (hasPrefix "nvidia.com/" $name) -}}
  {{- else if eq $.Values.device "cpu" -}}
    {{- fail (printf "device is cpu, but resources.limits asks for %s" $name) -}}
  {{- else if ne (toString $count) "1" -}}
    {{- fail (printf "resources.limits asks for %v of %s, but a replica drives one GPU; raise replicas" $count $name) -}}
  {{- end -}}
{{- end -}}

{{- if and .tls.clientCaSecretName (not .tls.secretName) -}}
  {{- fail "tls.clientCaSecretName needs tls.secretName: mutual TLS takes a server certificate too" -}}
{{- end -}}

{{- range $argument := .extraArgs -}}
  {{- range $flags -}}
    {{- $flag := splitList "=" . | first -}}
    {{- if eq $flag (splitList "=" $argument | first) -}}
      {{- fail (printf "extraArgs has %s, which the chart sets; see values.yaml" $flag) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- range $name, $_ := include "fenc.labels" $ | fromYaml -}}
  {{- if hasKey ($.Values.podLabels | default dict) $name -}}
    {{- fail (printf "podLabels has %s, which the chart sets; choose another name" $name) -}}
  {{- end -}}
{{- end -}}

{{- range .env -}}
  {{- if and (eq .name "LD_LIBRARY_PATH") .value (ne $.Values.device "cpu") (not (has "/usr/local/nvidia/lib64" (splitList ":" (.value | default "")))) -}}
    {{- fail (printf "env sets LD_LIBRARY_PATH to %s, which hides GKE's GPU driver; add :/usr/local/nvidia/lib64" .value) -}}
  {{- end -}}
{{- end -}}

{{- if and .autoscaling.enabled (or (lt (int .replicas) 1) (gt (int .replicas) (int .autoscaling.maxReplicas))) -}}
  {{- fail (printf "replicas is %v, but autoscaling needs it from 1 to autoscaling.maxReplicas, %v" .replicas .autoscaling.maxReplicas) -}}
{{- end -}}
{{- if and .autoscaling.enabled .autoscaling.cpuPercent (not (or (.resources.requests).cpu (.resources.limits).cpu)) -}}
  {{- fail "autoscaling.cpuPercent is a share of resources.requests.cpu, which is missing" -}}
{{- end -}}

{{- if and .networkPolicy.enabled (not .networkPolicy.clients) -}}
  {{- fail "networkPolicy.clients is empty, so nothing could call the server" -}}
{{- end -}}
{{- if and .networkPolicy.enabled (or .monitoring.enabled .autoscaling.enabled) (not .networkPolicy.scrapers) -}}
  {{- fail "networkPolicy.scrapers is empty, but monitoring and autoscaling need Prometheus to reach the metrics" -}}
{{- end -}}

{{- end -}}
{{- end }}
