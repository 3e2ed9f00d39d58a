"""The protocol over HTTP: its calls, its tensors, and its agreement with gRPC."""

import gzip
import json
import subprocess
from itertools import product

import numpy as np
import pytest

from tests.support.inference import infer

from . import photo_models
from .harness import assert_mentions, assert_same_bits, connected_server, find_tool, import_package
from .http_calls import call, inference
from .models import identity_model, small_table, text_table, two_tables, write_model

TYPES = ["bool", "float16", "float32", "float64", "object"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
PROTOCOL_NAMES = {"INT64": "int64", "UINT8": "uint8", "FP32": "float32", "BYTES": "object"}
PROTOCOL_NAMES |= {"UINT64": "uint64", "FP16": "float16", "FP64": "float64", "BOOL": "bool"}


@pytest.fixture(scope="module")
def server(device, tmp_path_factory):
    repository = tmp_path_factory.mktemp("http")
    for dtype in TYPES:
        write_model(repository, dtype, identity_model(dtype, shape=None))
    write_model(repository, "small", small_table())
    write_model(repository, "two tables", two_tables(), version=3)
    write_model(repository, "text", text_table(["a", "é\n"]))
    write_model(repository, "thumbnails", photo_models.thumbnails())
    options = {"device": device, "http_port": 0, "allow_model_control": True}
    with connected_server(repository, **options) as server:
        yield server


@pytest.fixture(scope="module")
def triton():
    return import_package("tritonclient.http")


@pytest.fixture
def client(server, triton):
    with triton.InferenceServerClient(server.local.http_address) as opened:
        yield opened


def elements_of(dtype):
    """Random bits, and the ends of the type's range."""
    random = np.random.default_rng(0)
    if dtype == "object":
        return np.array([text.encode() for text in ["", 'a"\\', "\0\n", "é€𝄞"]], object)
    if dtype == "bool":
        return random.random(100) < 0.5
    array = np.frombuffer(random.bytes(8000), dtype).copy()
    is_float = array.dtype.kind == "f"
    limits = np.finfo(dtype) if is_float else np.iinfo(dtype)
    array[:2] = limits.min, limits.max
    if is_float:
        array[np.isnan(array)] = np.nan
        array[2:7] = np.inf, -np.inf, np.nan, -0.0, limits.smallest_subnormal
        array[7] = np.uint32(0x15AE43FD).view(np.float32)  # Its shortest digits round twice.
    return array


@pytest.mark.parametrize("dtype", TYPES)
def test_tritonclient_gets_the_bytes_that_grpc_gives(server, client, triton, dtype):
    x = elements_of(dtype).reshape(2, -1)
    expected = infer(server.client, dtype, {"X": x})["Y"]
    for binary_in, binary_out in product((True, False), repeat=2):
        tensor = triton.InferInput("X", list(x.shape), triton.np_to_triton_dtype(x.dtype))
        tensor.set_data_from_numpy(x, binary_data=binary_in)
        wanted = [triton.InferRequestedOutput("Y", binary_data=binary_out)]
        y = client.infer(dtype, [tensor], outputs=wanted).as_numpy("Y")
        if dtype != "object":
            assert_same_bits(y, expected)
        else:
            assert (y if binary_out else np.char.encode(y.astype(str))).tolist() == x.tolist()


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_tritonclient_may_compress(client, triton, algorithm):
    x = np.arange(100_000)
    tensor = triton.InferInput("X", [len(x)], "INT64").set_data_from_numpy(x)
    both = {f"{way}_compression_algorithm": algorithm for way in ("request", "response")}
    assert_same_bits(client.infer("int64", [tensor], **both).as_numpy("Y"), x)


def test_tritonclients_other_calls(server, client, triton):
    assert (client.is_server_live(), client.is_server_ready()) == (True, True)
    assert [client.is_model_ready(*m) for m in (["two tables", "3"], ["absent"])] == [True, False]
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    metadata = client.get_model_metadata("two tables")
    assert metadata["inputs"][1] == {"name": "price", "datatype": "FP32", "shape": [-1, 2]}
    assert client.get_model_config("small")["input"][0]["data_type"] == "TYPE_INT64"
    server.assert_serving()
    assert client.get_inference_statistics("small")["model_stats"][0]["inference_count"] >= 3
    client.unload_model("text")
    states = {model["name"]: model["state"] for model in client.get_model_repository_index()}
    assert (states["text"], states["small"]) == ("UNAVAILABLE", "READY")
    client.load_model("text")
    assert client.is_model_ready("text")
    with pytest.raises(triton.InferenceServerException, match="cannot carry files"):
        client.load_model("text", config="{}")


def test_members_in_any_order_and_outputs_in_both_forms(server):
    head = {
        "inputs": [
            {"data": [[0.5, 9], [1.5, None]], "shape": [2, 2], "name": "price", "datatype": "FP32"},
            {
                "name": "user",
                "datatype": "INT64",
                "shape": [2],
                "parameters": {"binary_data_size": 16},
            },
        ],
        "outputs": [
            {"name": "price_code", "parameters": {"binary_data": False}},
            {"name": "user_code", "parameters": None},
        ],
        "parameters": {"binary_data_output": True, "fenc.fingerprint": True, "ours": [{"a": 1}]},
        "id": 'r"é',
    }
    text = json.dumps(head, indent=1).encode()
    path, length = "/v2/models/two%20tables/versions/3/infer", "Inference-Header-Content-Length"
    reply = call(server, path, text + np.int64([2, 7]).tobytes(), {length: len(text)})
    size = int(reply.headers[length])
    described = json.loads(reply.body[:size])
    assert (described["id"], described["model_version"]) == ('r"é', "3")
    assert described["parameters"]["fenc.update"] == 0
    assert described["outputs"][0]["data"] == [5, -2, 15, -2]
    assert reply.body[size:] == np.int64([20, -1]).tobytes()


def typed_in(server, datatype, shape, data):
    return call(
        server, f"/v2/models/{PROTOCOL_NAMES[datatype]}/infer", inference(data, datatype, shape)
    )


@pytest.mark.parametrize(
    ("datatype", "shape", "data", "expected"),
    [
        ("INT64", [3], '[9007199254740993, "-9223372036854775808", 3.0]', [2**53 + 1, -(2**63), 3]),
        ("UINT64", [1], "[18446744073709551615]", [2**64 - 1]),
        ("FP32", [4], "[NaN, -Infinity, 1e-60, 2e308 ]", [None, -np.inf, 0, np.inf]),
        ("FP16", [3], "[1.00048828126, 65519.999, 1e-300]", [1.0009766, 65504, 0]),
        ("INT64", [2], "[\n  1 ,\r\n\t2\n]", [1, 2]),
        ("BOOL", [2], "[1, false]", [True, False]),
        ("INT64", [], "[7]", [7]),
        ("INT64", [2, 0], "[[], []]", []),
        ("BYTES", [1, 2], r'[["\u00e9\n", ""]]', ["é\n", ""]),
    ],
)
def test_elements_as_they_are_typed(server, datatype, shape, data, expected):
    assert typed_in(server, datatype, shape, data).json["outputs"][0]["data"] == expected


def test_a_huge_float_is_not_written_as_an_integer(server):
    assert (
        b"[1.2345678901234567e+20]" in typed_in(server, "FP64", [1], "[1.2345678901234567e20]").body
    )


@pytest.mark.parametrize(
    ("datatype", "shape", "data", "words"),
    [
        ("INT64", [1], "[9223372036854775808]", ["element 0", "INT64"]),
        ("INT64", [2], "[1, 1.5]", ["element 1", "1.5"]),
        ("INT64", [1], "[9007199254740993.0]", ["element 0"]),
        ("INT64", [1], "[4503599627370497.5]", ["element 0"]),
        ("INT64", [1], "[null]", ["null"]),
        ("UINT8", [1], "[-1]", ["UINT8"]),
        ("UINT8", [1], "[256]", ["UINT8"]),
        ("FP32", [1], "[1e39]", ["FP32"]),
        ("FP16", [1], "[70000]", ["FP16"]),
        ("FP32", [1], '["1"]', ["element 0"]),
        ("FP32", [1], "[{}]", ["element 0"]),
        ("BOOL", [1], "[2]", ["BOOL"]),
        ("BYTES", [1], "[1]", ["strings"]),
        ("BYTES", [2], r'["", "C:\users"]', ["element 1", "escape"]),
        ("INT64", [1], "[1,]", ["too many"]),
        ("INT64", [2], '["1,2"]', ["element 0"]),
        ("INT64", [3], "[1000, 2000]", ["3 values"]),
        ("INT64", [1], "[1, 2]", ["too many"]),
        ("INT64", [2**33], "[1]", ["values"]),
        ("INT64", [2, 3], "[[1, 2], [3, 4], [5, 6]]", ["nested"]),
        ("INT64", [2, 1], "[[1], 2]", ["nested"]),
        ("INT64", [1], "[" * 5000 + "1" + "]" * 5000, ["nested"]),
        ("INT64", [2], "[1 2]", ["JSON"]),
        ("INT64", [1], "7", ["JSON", "data"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_elements_are_named(server, datatype, shape, data, words):
    reply = typed_in(server, datatype, shape, data)
    assert reply.status == 400
    assert_mentions(reply.json["error"], *words)


GOOD = inference("[1]")


@pytest.mark.parametrize(
    ("body", "headers", "status", "word"),
    [
        (b"", {}, 400, "JSON"),
        (b"[]", {}, 400, "JSON"),
        (GOOD[:-1], {}, 400, "JSON"),
        (GOOD + b"{}", {}, 400, "follows"),
        (GOOD.replace(b"X", b"\xff"), {}, 400, "UTF-8"),
        (b"{}", {}, 400, '"X"'),
        (b'{"a":' * 99 + b"1" + b"}" * 99, {}, 400, "deep"),
        (GOOD.replace(b'"data"', b'"date"'), {}, 400, "binary_data_size"),
        (GOOD.replace(b'"data": [1]', b'"parameters": {"binary_data_size": 8}'), {}, 400, "left"),
        (
            GOOD.replace(b'"data": [1]', b'"parameters": {"shared_memory_region": "r"}'),
            {},
            501,
            "gRPC",
        ),
        (GOOD + b"x", {"Inference-Header-Content-Length": len(GOOD)}, 400, "1 bytes"),
        (GOOD, {"Inference-Header-Content-Length": 999}, 400, "999"),
        (b"body.json", {}, 400, '"body.json"'),
        (GOOD.decode().encode("utf-16"), {}, 400, "UTF-16"),
        (GOOD.decode().encode("utf-16-le"), {}, 400, "UTF-16"),
        (b'{"id": 5}', {}, 400, "expected a string"),
        (GOOD.replace(b'"shape": [1]', b'"shape": [1.0]'), {}, 400, "integers"),
        (GOOD.replace(b"}]}", b"}],}"), {}, 400, "comma"),
        (GOOD.replace(b"datatype", b"dtype"), {}, 400, "has no datatype"),
        (GOOD, {"Content-Encoding": "br"}, 415, "gzip"),
        (GOOD, {"Content-Encoding": "gzip"}, 400, "Content-Encoding"),
        (gzip.compress(GOOD)[:-1], {"Content-Encoding": "gzip"}, 400, "early"),
        (gzip.compress(GOOD) + b"x", {"Content-Encoding": "gzip"}, 400, "follow"),
        (GOOD, {"Content-Type": "image/png"}, 400, "image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_bodies_are_named(server, body, headers, status, word):
    reply = call(server, "/v2/models/small/infer", body, headers)
    assert (reply.status, word in reply.json["error"]) == (status, True), reply.json


def test_text_that_json_cannot_hold_is_an_error_that_is_counted(server):
    head = b'{"inputs": [{"name": "X", "datatype": "BYTES", "shape": [1], "parameters": '
    head += b'{"binary_data_size": 5}}]}'
    headers = {"Inference-Header-Content-Length": len(head)}
    reply = call(server, "/v2/models/object/infer", head + b"\1\0\0\0\xff", headers)
    assert_mentions(reply.json["error"], "UTF-8", "binary_data")
    assert server.metrics().total("fenc_requests_total", model="object", code="INVALID_ARGUMENT")


def test_a_bare_body_is_the_only_input(server):
    headers = {"Inference-Header-Content-Length": 0}
    reply = call(server, "/v2/models/small/infer", np.int64([3, 7]).tobytes(), headers)
    assert reply.body.endswith(np.int64([30, -1]).tobytes())


def test_curl_posts_a_photograph(server, tmp_path):
    file = photo_models.encode(photo_models.picture(1600, 1200), quality=100, subsampling=0)
    (tmp_path / "photo.jpg").write_bytes(file)
    url = f"{server.local.http_address}/v2/models/thumbnails/infer"
    command = [find_tool("curl"), "--silent", "--data-binary", f"@{tmp_path}/photo.jpg", url]
    assert_mentions(subprocess.check_output(command, text=True), "Content-Type: image/jpeg")
    name = server.client.get_model_metadata("thumbnails").inputs[0].name
    (expected,) = infer(server.client, "thumbnails", {name: np.array([file], object)}).values()
    for more in [], ["--header", "Transfer-Encoding: chunked", "--header", "Expect: 100-continue"]:
        reply = subprocess.check_output([*command, "--header", "Content-Type: image/jpeg", *more])
        (output,) = json.loads(reply)["outputs"]
        assert_same_bits(
            np.array(output["data"], expected.dtype).reshape(output["shape"]), expected
        )


def test_every_described_call_answers_as_described(server):
    validate = import_package("jsonschema").validate
    description = call(server, "/openapi.json").json
    assert len(description["paths"]) == 18
    for path, methods in sorted(description["paths"].items(), reverse=True):  # Unload, then load.
        target = path.format(model="small", version=1)
        body = None if "get" in methods else GOOD if path.endswith("infer") else b""
        reply = call(server, target, body)
        assert reply.status == 200, (path, reply.body)
        answer = (methods.get("get") or methods["post"])["responses"]["200"]
        answer = description["components"]["responses"]["Inference"] if "$ref" in answer else answer
        schema = answer["content"]["application/json"]["schema"]
        validate(reply.json, schema | {"components": description["components"]})
        assert call(server, target, b"" if body is None else None).status == 405


def test_what_is_not_there_and_what_a_web_page_may_not_do(server):
    for path in "/", "/v2/models/absent", "/v2/models/small/versions/9", "/v2/models/small/x":
        assert call(server, path).status == 404
    origin = {"Origin": "https://example.com"}
    assert call(server, "/v2/repository/models/small/unload", b"", origin).status == 403
    assert call(server, "/v2/models/small/infer", GOOD, origin).status == 403
    assert call(server, "/v2/systemsharedmemory/status").status == 501
    server.assert_serving()
