apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: features
  annotations:
    serving.kserve.io/deploymentMode: Standard
spec:
  predictor:
    minReplicas: 2
    # The runtime's drain delay and exit timeout, and 5 s to exit.
    terminationGracePeriodSeconds: 35
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      seccompProfile:
        type: RuntimeDefault
    model:
      modelFormat:
        name: fenc
      runtime: fenc
      protocolVersion: v2
      # A whole repository. Its models keep their own names, whatever this service is called.
      storageUri: pvc://models/repository
