"""The custom resources, against their projects' schemas. Each validator has its own Python."""

import json
from pathlib import Path

from .manifests import VARIANTS, load, only, render
from .tools import TOOLS, attempt


def assert_valid_until_misspelt(environment, script, objects, field):
    def validate(text):
        python = TOOLS / environment / "bin/python"
        return attempt(python, Path(__file__).with_name(script), stdin=text)

    text = json.dumps(objects)
    result = validate(text)
    assert result.stdout.split() == [each["kind"] for each in objects], result.stderr
    result = validate(text.replace(f'"{field}"', f'"{field}_misspelt"'))
    assert result.returncode != 0
    assert f"{field}_misspelt" in result.stderr


def test_the_prometheus_operators():
    rendered = render(VARIANTS["monitored"])
    objects = [only(rendered, kind) for kind in ("ServiceMonitor", "PrometheusRule")]
    assert_valid_until_misspelt("schemas", "validate_operator.py", objects, "for")


def test_kserves():
    objects = [load("kserve/serving-runtime.yaml"), load("kserve/inference-service.yaml")]
    assert_valid_until_misspelt("kserve", "validate_kserve.py", objects, "storageUri")


def test_the_kserve_service_asks_for_what_the_runtime_offers():
    runtime = load("kserve/serving-runtime.yaml")
    model = load("kserve/inference-service.yaml")["spec"]["predictor"]["model"]
    assert model["runtime"] == runtime["metadata"]["name"]
    assert model["protocolVersion"] in runtime["spec"]["protocolVersions"]
    formats = [each["name"] for each in runtime["spec"]["supportedModelFormats"]]
    assert model["modelFormat"]["name"] in formats
