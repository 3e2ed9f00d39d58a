apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "fenc.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ toJson .Values.disruptionBudget.maxUnavailable }}
  # A replica that cannot start must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fenc.selector" . | nindent 6 }}
