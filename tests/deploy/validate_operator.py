"""Checks the Prometheus Operator's objects on stdin against models generated from its CRDs."""

import json
import sys

from cloudcoil.models.prometheus_operator import v1

for document in json.load(sys.stdin):
    getattr(v1, document["kind"]).model_validate(document, extra="forbid")
    print(document["kind"])
