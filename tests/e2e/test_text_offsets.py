"""A request that sends its text as offsets and bytes."""

import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from .harness import refused
from .models import small_table, text_table

OFFSETS = "fenc.text_offsets"


def call(served, count, offsets, text, datatype="BYTES", flag=True):
    request = service_pb2.ModelInferRequest(model_name=served.name)
    request.inputs.add(name="X", datatype=datatype, shape=[count]).parameters[
        OFFSETS
    ].bool_param = flag
    request.raw_input_contents.append(np.uint32(offsets).tobytes() + text)
    return np.frombuffer(
        served.server.stub.ModelInfer(request).raw_output_contents[0], np.int64
    ).tolist()


def test_it_is_advertised_and_read(serve):
    served = serve(text_table(["", "a", "bc"]))
    assert OFFSETS in served.server.client.get_server_metadata().extensions
    assert call(served, 4, [0, 2, 2, 3, 4], b"bcaz") == [2, 0, 1, -1]
    assert call(served, 0, [0], b"") == []
    assert call(served, 300_000, np.arange(300_001), b"az" * 150_000) == [1, -1] * 150_000


@pytest.mark.parametrize(
    ("count", "offsets", "text", "words"),
    [
        (2, [0, 1], b"", "cannot hold the offsets"),
        (2**36, [0, 1], b"a", "cannot hold the offsets"),
        (0, [], b"", "cannot hold the offsets"),
        (1, [1, 2], b"ab", "must run from 0"),
        (1, [0, 1], b"ab", "must run from 0"),
        (3, [0, 2, 1, 2], b"ab", "offset 2 is out of order"),
        (2, [0, 2**32 - 1, 2], b"ab", "offset 1 is out of order"),
    ],
)
def test_bad_offsets_are_refused(serve, count, offsets, text, words):
    with refused("INVALID_ARGUMENT", 'input "X"', words):
        call(serve(text_table(["a"])), count, offsets, text)


def test_the_parameter_is_only_for_text(serve):
    with refused("INVALID_ARGUMENT", OFFSETS):
        call(serve(small_table()), 1, [0, 0], b"", "INT64")
    with refused("INVALID_ARGUMENT", OFFSETS):
        call(serve(text_table(["a"])), 1, [0, 1], b"a", flag=False)
