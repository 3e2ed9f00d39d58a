"""Feature preprocessing on the CPU or the GPU, with the values that training saw.

`load` gives a model in this process, and `connect` one on a server. Both have `run`, for arrays,
and `transform`, for pandas, Polars and Arrow frames. `from_sklearn` makes a model from a fitted
pipeline, and `from_image_processor` one that takes photographs.
"""

from fenc import aio, ray, spark
from fenc._arrays import Port
from fenc._images import from_image_processor
from fenc._local import Model, load
from fenc._native import version as __version__
from fenc._recipe import Letterbox
from fenc._remote import Client, ModelStatus, RemoteModel, connect
from fenc._sklearn import from_sklearn
from fenc.errors import (
    DeadlineError,
    Error,
    ExportError,
    InvalidInputError,
    ModelChangedError,
    NotFoundError,
    ResourceError,
    UnauthenticatedError,
    UnavailableError,
    UnsupportedError,
)

__all__ = [
    "Client",
    "DeadlineError",
    "Error",
    "ExportError",
    "InvalidInputError",
    "Letterbox",
    "Model",
    "ModelChangedError",
    "ModelStatus",
    "NotFoundError",
    "Port",
    "RemoteModel",
    "ResourceError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnsupportedError",
    "__version__",
    "aio",
    "connect",
    "from_image_processor",
    "from_sklearn",
    "load",
    "ray",
    "spark",
]
