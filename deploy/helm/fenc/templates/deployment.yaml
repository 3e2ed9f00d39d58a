{{- include "fenc.checkValues" . -}}
{{- $secrets := include "fenc.secrets" . | fromYaml -}}
{{- /* The kubelet's gRPC probes have no TLS. */ -}}
{{- $probePort := empty .Values.tls.secretName | ternary 8001 8003 -}}
{{- $tolerations := .Values.tolerations | default list -}}
{{- if ne .Values.device "cpu" -}}
  {{- $tolerations = append $tolerations (dict "key" "nvidia.com/gpu" "operator" "Exists" "effect" "NoSchedule") -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fenc.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- else }}
  {{- with include "fenc.runningReplicas" . }}
  replicas: {{ . }}
  {{- end }}
  {{- end }}
  strategy:
    rollingUpdate: {{ toJson .Values.rollingUpdate }}
  selector:
    matchLabels:
      {{- include "fenc.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fenc.labels" . | nindent 8 }}
        {{- range $name, $value := .Values.podLabels }}
        {{ quote $name }}: {{ toJson $value }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- /* After its calls, the server waits up to 2 s for a load and then frees its memory. */}}
      terminationGracePeriodSeconds: {{ add .Values.shutdown.drainDelaySeconds .Values.shutdown.exitTimeoutSeconds 5 }}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with $tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.spreadOver }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "fenc.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      {{- if .Values.models.objectStore.source }}
      initContainers:
        - name: fetch-models
          {{- include "fenc.bucketContainer" (dict "root" . "mode" "once") | nindent 10 }}
          {{- /* The server's, which cost the pod nothing more and satisfy a quota. */}}
          resources:
            {{- range $kind, $amounts := .Values.resources }}
            {{ $kind }}: {{ pick $amounts "cpu" "memory" | toJson }}
            {{- end }}
      {{- end }}
      containers:
        - name: fenc
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args:
            {{- include "fenc.flags" . | nindent 12 }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - name: grpc
              containerPort: 8001
            - name: http
              containerPort: 8000
            - name: metrics
              containerPort: 8002
          {{- /* The server is live while it loads, so no table is too large for this probe. */}}
          startupProbe:
            grpc: {port: {{ $probePort }}, service: liveness}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            grpc: {port: {{ $probePort }}, service: liveness}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            grpc: {port: {{ $probePort }}, service: readiness}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            {{- include "fenc.resources" . | nindent 12 }}
          securityContext:
            {{- include "fenc.containerSecurity" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: models
              mountPath: /models
              readOnly: true
            {{- range $folder, $_ := $secrets }}
            - name: {{ $folder }}
              mountPath: /secrets/{{ $folder }}
              readOnly: true
            {{- end }}
        {{- /* An ordinary container, since Kubernetes' own sidecars need 1.29. It has no probe, so no outage makes the pod unready. */}}
        {{- if include "fenc.followsBucket" . }}
        - name: follow-bucket
          {{- include "fenc.bucketContainer" (dict "root" . "mode" "follow") | nindent 10 }}
          ports:
            - name: bucket-metrics
              containerPort: 8004
          resources: {{ toJson .Values.models.objectStore.resources }}
        {{- end }}
      volumes:
        - name: models
          {{- if .Values.models.volume }}
          {{- toYaml .Values.models.volume | nindent 10 }}
          {{- else if .Values.models.configMap }}
          configMap:
            name: {{ quote .Values.models.configMap }}
          {{- else }}
          emptyDir: {}
        - name: bucket-scripts
          configMap:
            name: {{ printf "%s-bucket" (include "fenc.name" .) | quote }}
          {{- with .Values.models.objectStore.secretName }}
        - name: bucket-secret
          secret:
            secretName: {{ quote . }}
          {{- end }}
          {{- end }}
        {{- range $folder, $secret := $secrets }}
        - name: {{ $folder }}
          secret:
            secretName: {{ quote $secret.name }}
            items:
              {{- range $secret.keys }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
        {{- end }}
