{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "fenc.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "fenc.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8001}, {port: 8000}]
      from: {{ toJson .Values.networkPolicy.clients }}
    {{- /* A rule with no peers would admit everyone. */}}
    {{- with .Values.networkPolicy.scrapers }}
    - ports: [{port: 8002}{{ if include "fenc.followsBucket" $ }}, {port: 8004}{{ end }}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
