{{- if .Values.autoscaling.enabled -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "fenc.metadata" . | nindent 2 }}
  {{- if include "fenc.runningReplicas" . }}
  annotations:
    fenc/upgrades-keep-replicas: "true"
  {{- end }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "fenc.name" . | quote }}
  minReplicas: {{ int .Values.replicas }}
  maxReplicas: {{ int .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric:
          name: fenc_pending_requests
        target:
          type: AverageValue
          averageValue: {{ quote .Values.autoscaling.pendingRequests }}
    {{- with .Values.autoscaling.cpuPercent }}
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ int . }}
    {{- end }}
  behavior:
    # A queue grows out of proportion to the load, and clients take minutes to find a new replica.
    scaleUp:
      policies:
        - {type: Percent, value: 50, periodSeconds: 120}
{{- end }}
