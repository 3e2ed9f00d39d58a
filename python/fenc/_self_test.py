"""Writes the made-up rows that a model is tested on at each load. See docs/exporting.md."""

import json
from base64 import b64encode
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

KEY = "fenc.self_test"

# Of one output. Of a larger one, elements at equal steps are stored.
_MAX_ELEMENTS = 2048


class Answer(NamedTuple):
    values: npt.NDArray[Any]
    tolerances: npt.ArrayLike = 0.0  # One for all the values, or one for each.


def _entry(name: str, array: npt.NDArray[Any], shape: tuple[int, ...]) -> dict[str, Any]:
    if array.dtype.kind == "O":
        texts = [text.encode() if isinstance(text, str) else text for text in array.flat]
        datatype, raw = "BYTES", b"".join(len(text).to_bytes(4, "little") + text for text in texts)
    else:
        datatype = array.dtype.name.replace("bfloat", "bf").replace("float", "fp").upper()
        raw = array.tobytes()
    return {"name": name, "datatype": datatype, "shape": shape, "data": b64encode(raw).decode()}


def _output(name: str, answer: Answer) -> dict[str, Any]:
    values = answer.values
    step = max(values.size // _MAX_ELEMENTS, 1)
    # A step that divides the width would meet only some of the columns.
    while np.gcd(step, values.size) > 1:
        step += 1
    tolerances = np.asarray(answer.tolerances, float).ravel()[::step]
    return _entry(name, values.ravel()[::step], values.shape) | {
        "step": step,
        "tolerances": [float(f"{1.01 * each:.3g}") for each in tolerances],
    }


def self_test(inputs: Mapping[str, npt.NDArray[Any]], answers: Mapping[str, Answer]) -> str:
    return json.dumps(
        {
            "inputs": [_entry(name, array, array.shape) for name, array in inputs.items()],
            "outputs": [_output(name, answer) for name, answer in answers.items()],
        }
    )
