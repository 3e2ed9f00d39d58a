# A client and fenc in one pod, passing tensors through /dev/shm. Needs Kubernetes 1.29.
# It serves the claim "models" and benchmarks the model "ads"; put your own client in that place.
apiVersion: batch/v1
kind: Job
metadata:
  name: fenc-shared-memory
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # One user for both containers, since a region is open only to its creator's.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      initContainers:
        # A sidecar: it is ready before the client starts, and stops after it.
        - name: fenc
          restartPolicy: Always
          image: fenc:0.2.0  # Name your registry's copy, here and below.
          args:
            - --model-repository=/models
            - --device=cuda
            - --allow-shared-memory
            # Any caller can use any region, so only this pod may call.
            - --host=127.0.0.1
            - --grpc-port=8001
            - --metrics-port=8002
          # The kubelet's gRPC probes cannot reach a pod's loopback.
          startupProbe:
            exec:
              command: [fenc, --url=127.0.0.1:8001, describe, ads]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          resources:
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: shared-memory, mountPath: /dev/shm}
      containers:
        - name: client
          image: fenc:0.2.0
          command: [fenc]
          args: [--url=127.0.0.1:8001, bench, ads, --shared-memory=system, --rows=1000000, --seconds=2]
          # The regions count against the container that first writes to them.
          resources:
            limits: {memory: 2Gi}
          securityContext: *restricted
          volumeMounts:
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models, readOnly: true}
        # In place of the runtime's /dev/shm, which has only 64 MiB.
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
