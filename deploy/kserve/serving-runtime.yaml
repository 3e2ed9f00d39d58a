apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: fenc
spec:
  # Not "onnx", which Triton's runtime claims and of which fenc runs only a part.
  supportedModelFormats:
    - name: fenc
      autoSelect: true
  protocolVersions: [v2, grpc-v2]
  # KServe's own scraping annotations lead to Knative's proxy, which Standard mode lacks.
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "8002"
    prometheus.io/path: /metrics
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  containers:
    - name: kserve-container
      image: fenc:0.2.0  # Name your registry's copy.
      args:
        - --model-repository=/mnt/models
        - --device=cuda
        - --host=0.0.0.0
        - --http-port=8000
        - --grpc-port=8001
        - --metrics-port=8002
        - --drain-delay-seconds=10
        - --exit-timeout-secs=20
      # KServe makes the first the Service's port 80, to which the InferenceService's URL leads.
      # The others keep their numbers, and the name h2c marks one as gRPC.
      ports:
        - {name: http, containerPort: 8000, protocol: TCP}
        - {name: h2c, containerPort: 8001, protocol: TCP}
      startupProbe:
        grpc: {port: 8001, service: liveness}
        periodSeconds: 1
        failureThreshold: 120
      livenessProbe:
        grpc: {port: 8001, service: liveness}
        periodSeconds: 10
        timeoutSeconds: 5
      # KServe's default is a TCP check, which would pass before the models had loaded.
      readinessProbe:
        grpc: {port: 8001, service: readiness}
        periodSeconds: 2
        timeoutSeconds: 2
      resources:
        requests: {cpu: "2", memory: 8Gi}
        limits: {memory: 8Gi, nvidia.com/gpu: "1"}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
