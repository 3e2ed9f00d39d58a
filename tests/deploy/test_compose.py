"""The Compose files, as docker-compose reads them."""

from pathlib import Path, PurePosixPath

import yaml

from tests.support.local_server import SERVER

from .manifests import compose, mounted
from .tools import DEPLOY, attempt, run


def test_every_port_is_on_loopback_and_every_mount_exists(models):
    services = compose(models)
    assert set(services) == {"fenc", "prometheus", "grafana"}
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert all(Path(source).exists() for source in mounted(service).values())


def test_the_models_must_be_named():
    result = attempt("docker-compose", f"--file={DEPLOY / 'compose.yaml'}", "config")
    assert result.returncode != 0
    assert "FENC_MODELS" in result.stderr


def test_the_server_takes_the_arguments_with_and_without_a_gpu(models):
    for files, device in ([], "cpu"), (["compose.gpu.yaml"], "cuda"):
        service = compose(models, *files)["fenc"]
        ((target, source),) = mounted(service).items()
        arguments = [word.replace(f"={target}", f"={source}") for word in service["command"]]
        assert f"lookup on {device}" in run(SERVER, *arguments, "--check")
        assert ("deploy" in service) == (device == "cuda")


def test_each_service_finds_the_next(models):
    services = compose(models)

    def read(service, target):
        return yaml.safe_load(Path(mounted(services[service])[target]).read_text())

    def addresses(service):
        return [f"{service}:{port['target']}" for port in services[service]["ports"]]

    prometheus = read("prometheus", "/etc/prometheus/prometheus.yml")
    assert prometheus["scrape_configs"][0]["static_configs"][0]["targets"][0] in addresses("fenc")
    (source,) = read("grafana", "/etc/grafana/provisioning/datasources/fenc.yaml")["datasources"]
    assert source["url"].removeprefix("http://") in addresses("prometheus")
    (provider,) = read("grafana", "/etc/grafana/provisioning/dashboards/fenc.yaml")["providers"]
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert str(PurePosixPath(home).parent) == provider["options"]["path"]
    assert read("grafana", home)["panels"]
