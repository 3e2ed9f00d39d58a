{{- $protocol := empty .Values.tls.secretName | ternary "kubernetes.io/h2c" "tls" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "fenc.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "fenc.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: 8001
      targetPort: grpc
      appProtocol: {{ $protocol }}
    - name: http
      port: 8000
      targetPort: http
      appProtocol: {{ empty .Values.tls.secretName | ternary "http" "https" }}
    - name: metrics
      port: 8002
      targetPort: metrics
    {{- if include "fenc.followsBucket" . }}
    - name: bucket-metrics
      port: 8004
      targetPort: bucket-metrics
    {{- end }}
---
# For clients that balance their own calls. It has no metrics port, so a pod is scraped once.
apiVersion: v1
kind: Service
metadata:
  name: {{ printf "%s-headless" (include "fenc.name" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fenc.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "fenc.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: 8001
      targetPort: grpc
      appProtocol: {{ $protocol }}
