# Goes after compose.yaml. It needs the NVIDIA Container Toolkit.
services:
  fenc:
    command: [--model-repository=/models, --host=0.0.0.0, --http-port=8000, --device=cuda]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
