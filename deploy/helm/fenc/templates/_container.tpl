{{- define "fenc.flags" -}}
- --model-repository=/models
- --device={{ .Values.device }}
- --host=0.0.0.0
- --http-port=8000
- --grpc-port=8001
- --metrics-port=8002
- --drain-delay-seconds={{ int .Values.shutdown.drainDelaySeconds }}
- --exit-timeout-secs={{ int .Values.shutdown.exitTimeoutSeconds }}
{{- if .Values.tls.secretName }}
- --health-port=8003
- --grpc-server-cert=/secrets/tls/tls.crt
- --grpc-server-key=/secrets/tls/tls.key
{{- end }}
{{- if .Values.tls.clientCaSecretName }}
- --grpc-root-cert=/secrets/client-ca/ca.crt
{{- end }}
{{- if .Values.auth.tokenSecretName }}
- --auth-token-file=/secrets/auth/tokens
{{- end }}
{{- end }}

{{/* The Secrets in use, by folder. Listing their keys makes the kubelet name one that is missing. */}}
{{- define "fenc.secrets" -}}
{{- with .Values.tls.secretName }}
tls: {name: {{ quote . }}, keys: [tls.crt, tls.key]}
{{- end }}
{{- with .Values.tls.clientCaSecretName }}
client-ca: {name: {{ quote . }}, keys: [ca.crt]}
{{- end }}
{{- with .Values.auth.tokenSecretName }}
auth: {name: {{ quote . }}, keys: [tokens]}
{{- end }}
{{- end }}

{{- define "fenc.resources" -}}
{{- $resources := deepCopy .Values.resources -}}
{{- $limits := $resources.limits | default dict -}}
{{- if and (ne .Values.device "cpu") (keys $limits | join " " | contains "nvidia.com/" | not) -}}
  {{- $_ := set $resources "limits" (set $limits "nvidia.com/gpu" 1) -}}
{{- end -}}
{{- toYaml $resources -}}
{{- end }}

{{- define "fenc.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}
