"""What logs, metrics and replies may hold."""

import json
import re
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from onnx import TensorProto
from tritonclient.utils import InferenceServerException

from tests.support.inference import to_inputs
from tests.support.local_server import run_server, server_command

from .credentials import (
    admits,
    mutual_tls,
    signed_by,
    triton_client,
)
from .harness import assert_mentions, wait_until
from .models import named_model, small_table, write_model

# Each way to end a line, a label or a JSON string, followed by something that would pass for real.
FORGERY = 'odd"} 1\nforged_metric 1\rforged info ready\x1b[2J\\","level":"forged'


def write_forging_models(repository):
    write_model(repository, "node", named_model(FORGERY))
    write_model(repository, FORGERY, named_model("y"))
    write_model(repository, f"broken {FORGERY}", b"not a model")
    write_model(repository, "version", named_model("y"), version=FORGERY)
    write_model(repository, "setting", named_model("y"), **{json.dumps(FORGERY): 1})
    write_model(repository, "value", named_model("y"), index=json.dumps(FORGERY))
    operator = named_model("y")
    operator.graph.node[0].op_type = operator.graph.node[0].domain = FORGERY
    write_model(repository, "operator", operator)


def make_forging_calls(client):
    text, x = f"client {FORGERY}", to_inputs({"x": np.int64([1])})
    assert client.infer("node", x, request_id=text).as_numpy("y").tolist() == [2]
    for call in (
        lambda: client.infer(text, x),
        lambda: client.infer("node", x, model_version=text),
        lambda: client.infer("node", to_inputs({text: np.int64([1])}), request_id=text),
        lambda: client.load_model(text),
        lambda: client.register_system_shared_memory(text, text, 8),
    ):
        with pytest.raises(InferenceServerException):
            call()


PERMISSIVE = {"exit_on_error": False, "allow_model_control": True, "allow_shared_memory": True}


def test_no_text_forges_a_log_line_or_a_metric(start_server, tmp_path):
    write_forging_models(tmp_path)
    server = start_server(tmp_path, **PERMISSIVE)
    make_forging_calls(server.client)

    log = server.local.log()
    assert "forged_metric" in log
    for line in log.splitlines():
        assert re.match(r"\d{4}-\S+ (info|warning|error) ", line), line
        assert line.isprintable(), line
    samples = server.metrics().samples
    assert not any("forged" in sample.name for sample in samples)
    labels = [value for sample in samples for value in sample.labels.values()]
    assert any("forged_metric" in value for value in labels)
    assert not any(value.startswith("client") for value in labels)


@contextmanager
def json_logging_server(repository, log, **options):
    """Yields its address."""
    command = server_command(repository, device="cpu", log_format="json", **options)
    with log.open("wb") as stderr, subprocess.Popen(command, stderr=stderr) as process:
        try:
            wait_until(lambda: '"ready"' in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield re.search(r"gRPC on ([^\s,]+)", log.read_text())[1]
        finally:
            process.terminate()
    assert process.returncode == 0


def json_messages(log):
    entries = [json.loads(line) for line in log.splitlines()]
    for entry in entries:
        assert re.match(r"\d{4}-\d\d-\d\dT", entry["time"])
        assert entry["level"] in ("debug", "info", "warning", "error", "critical")
    return "\n".join(entry["message"] for entry in entries)


def test_every_line_of_a_json_log_parses(pki, tmp_path):
    repository, log = tmp_path / "models", tmp_path / "log"
    write_forging_models(repository)
    write_model(repository, b"latin \xe9".decode(errors="surrogateescape"), b"not a model")
    with json_logging_server(repository, log, **mutual_tls(pki), **PERMISSIVE) as address:
        with triton_client(address, pki, signer="ours") as client:
            make_forging_calls(client)
        # gRPC itself logs these.
        assert not admits(address)
        assert not admits(address, *signed_by(pki, "theirs"))
    assert_mentions(json_messages(log.read_text()), "forged_metric", "loaded in")


def test_a_failed_start_is_logged_as_json_too(tmp_path):
    result = run_server(tmp_path / "absent", device="cpu", log_format="json")
    assert result.returncode == 1
    assert "No such file" in json_messages(result.stderr)


def external_model(location):
    model = named_model("y")
    (keys,) = (item.t for item in model.graph.node[0].attribute if item.name == "keys_tensor")
    keys.ClearField("raw_data")
    keys.data_location = TensorProto.EXTERNAL
    keys.external_data.add(key="location", value=location)
    return model


def test_replies_and_metrics_hold_no_path(start_server, tmp_path):
    repository, outside = tmp_path / "private-repository", tmp_path / "private-file"
    outside.write_bytes(bytes(8))
    (write_model(repository, "good", external_model("keys")) / "keys").write_bytes(bytes(8))
    write_model(repository, "corrupt", b"not a model")
    write_model(repository, "no_data", external_model("keys"))
    (write_model(repository, "short", external_model("keys")) / "keys").write_bytes(bytes(3))
    (write_model(repository, "folder", external_model("keys")) / "keys").mkdir()
    (write_model(repository, "escapes", external_model("keys")) / "keys").symlink_to(outside)
    (write_model(repository, "loop", external_model("keys")) / "keys").symlink_to("keys")
    write_model(repository, "bad_yaml", small_table(), index="[")
    write_model(repository, "no_yaml", small_table())
    (repository / "no_yaml/fenc.yaml").symlink_to(tmp_path / "private-absent")
    server = start_server(repository, **PERMISSIVE)
    client = server.client

    broken = {name for name, _, state in server.index() if state != "READY"}
    assert broken == {folder.name for folder in repository.iterdir()} - {"good"}
    replies = [
        server.metrics().text,
        client.get_model_repository_index().SerializeToString(),
        client.get_server_metadata().SerializeToString(),
        client.get_model_metadata("good").SerializeToString(),
        client.get_model_config("good").SerializeToString(),
    ]
    for name in broken:
        for call in (client.load_model, client.get_model_metadata, server.look_up):
            with pytest.raises(InferenceServerException) as raised:
                call(name)
            replies.append(raised.value.message())
    for reply in map(str, replies):
        assert "private-" not in reply
        assert tmp_path.name not in reply
