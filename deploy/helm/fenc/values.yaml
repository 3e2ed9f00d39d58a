image:
  # Required: where you pushed the image.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  # Names of Secrets.
  pullSecrets: []

# Required: exactly one of volume, configMap and objectStore.source.
models:
  # Any volume source, such as {persistentVolumeClaim: {claimName: models}}.
  volume: {}
  # The name of a ConfigMap whose keys are NAME.onnx.
  configMap: ""
  # rclone copies the models to the node's disk before the server starts. See docs/buckets.md.
  objectStore:
    # An rclone path, such as ":s3:bucket/models".
    source: ""
    # Its keys become rclone's environment, such as RCLONE_S3_ACCESS_KEY_ID. They are also files in
    # /secrets/bucket. A change needs no restart.
    secretName: ""
    # Whether a sidecar then keeps the copy in step with the bucket.
    follow: true
    # The pause between listings, up to 120. A model is taken once two in a row agree on its files.
    intervalSeconds: 10
    # Another image needs rclone, and a shell with BusyBox's tools.
    image: rclone/rclone:1.73.3
    # The sidecar's. autoscaling.cpuPercent needs its CPU request.
    resources:
      requests: {cpu: 50m, memory: 128Mi}
      limits: {cpu: 1, memory: 512Mi}

# cuda and auto take a GPU for each replica, and cpu takes none. cuda fails if the GPU is unusable.
device: cuda

# More flags for fenc-server, such as --index=hash.
extraArgs: []

# Environment variables of the server and of the containers that fetch the models, each with a
# name and a value or valueFrom, as in a Pod.
env: []

# For the pods alone. The values are text, so on the command line use --set-string.
podLabels: {}
podAnnotations: {}

# With autoscaling, the least number.
replicas: 2

# The server derives its memory budgets from the limit. A GPU is added unless the limits name one,
# such as nvidia.com/mig-1g.10gb.
resources:
  requests:
    cpu: 2
  limits:
    memory: 8Gi

shutdown:
  # How long a replica serves on while clients move away.
  drainDelaySeconds: 10
  # How long its calls may then take.
  exitTimeoutSeconds: 20

tls:
  # A Secret with tls.crt and tls.key.
  secretName: ""
  # For mutual TLS, a Secret with ca.crt. It may be the same one.
  clientCaSecretName: ""

auth:
  # A Secret whose key "tokens" has a bearer token a line.
  tokenSecretName: ""

# A ServiceMonitor, a PrometheusRule and a dashboard's ConfigMap. It needs the Prometheus Operator.
monitoring:
  enabled: false
  # Those by which your Prometheus selects ServiceMonitors and rules.
  labels: {}
  # Turn them off to bring thresholds of your own.
  alerts: true

# It needs prometheus-adapter, with the rule in deploy/helm/prometheus-adapter-values.yaml.
autoscaling:
  enabled: false
  maxReplicas: 8
  # The mean of fenc_pending_requests to aim for on each replica.
  pendingRequests: 2
  # The same for its share of resources.requests.cpu, from metrics-server; 0 leaves the CPU out.
  cpuPercent: 70

# Both lists hold NetworkPolicy peers.
networkPolicy:
  enabled: false
  # Who may call: by default, the pods of the release's namespace.
  clients:
    - podSelector: {}
  # Who may read the metrics.
  scrapers: []

# A surge needs a spare GPU. Without one, swap these two numbers.
rollingUpdate:
  maxSurge: 1
  maxUnavailable: 0

disruptionBudget:
  maxUnavailable: 1

# Replicas prefer to differ in these node labels. Leave out any that your nodes lack.
spreadOver:
  - kubernetes.io/hostname
  - topology.kubernetes.io/zone

nodeSelector: {}
tolerations: []
# Needed where NVIDIA's runtime is not the nodes' default.
runtimeClassName: ""
# For an object store that trusts a workload's identity. rclone uses it only if the source says so,
# as ":s3,env_auth=true:bucket/models" does.
serviceAccountName: ""
