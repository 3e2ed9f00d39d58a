"""NumPy arrays in and out of a model, through the stock Triton client."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray
from tritonclient.grpc import InferenceServerClient, InferInput
from tritonclient.utils import np_to_triton_dtype

Array = NDArray[Any]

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
