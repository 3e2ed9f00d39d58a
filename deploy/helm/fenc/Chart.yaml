apiVersion: v2
name: fenc
description: A gRPC and HTTP server for ML feature preprocessing
type: application
version: 0.2.0
appVersion: "0.2.0"
# gRPC probes are stable from this version.
kubeVersion: ">=1.27.0-0"
