"""NumPy arrays in and out of a model, and its plan, through the stock Triton client."""

import json
from collections.abc import Mapping
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.typing import NDArray
from tritonclient.grpc import InferenceServerClient, InferInput, service_pb2
from tritonclient.utils import np_to_triton_dtype

Array = NDArray[Any]
Plan = dict[str, Any]  # One model, as fenc-server --check --format json gives it.

TIMEOUT_SECONDS = 120


def to_inputs(arrays: Mapping[str, Array]) -> list[InferInput]:
    inputs = []
    for name, array in arrays.items():
        tensor = InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
        tensor.set_data_from_numpy(array)
        inputs.append(tensor)
    return inputs


def infer(
    client: InferenceServerClient, model: str, inputs: Mapping[str, Array]
) -> dict[str, Array]:
    result = client.infer(model, to_inputs(inputs), client_timeout=TIMEOUT_SECONDS)
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}


def properties_of(metadata: service_pb2.ModelMetadataResponse) -> dict[str, str]:
    """Triton's schema lacks ModelMetadataResponse.properties, so it arrives as unknown field 6."""
    entries = [field.data for field in UnknownFieldSet(metadata) if field.field_number == 6]
    # A map's entry has the wire form of any message with the string fields 1 and 2.
    pairs = map(service_pb2.ModelMetadataRequest.FromString, entries)
    return {pair.name: pair.version for pair in pairs}


def plan_of(client: InferenceServerClient, model: str) -> Plan:
    properties = properties_of(client.get_model_metadata(model))
    plan: Plan = json.loads(properties["fenc.plan"])["models"][0]
    return plan
