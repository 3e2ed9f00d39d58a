"""Feature preprocessing on the CPU or the GPU, with the values that training saw.

`load` gives a model in this process, and `connect` one on a server. Both have `run`, for arrays,
and `transform`, for pandas, Polars and Arrow frames. `from_sklearn` makes a model from a fitted
pipeline, and `from_image_processor` one that takes photographs. `fit` makes one from `features`
and data, and `update` and `refit` change the tables of one that is being served.
"""

from fenc import aio, features, ray, spark
from fenc._arrays import Port, Texts
from fenc._fit import Refit, fit, refit
from fenc._images import from_image_processor
from fenc._local import Model, load
from fenc._native import version as __version__
from fenc._recipe import Letterbox
from fenc._remote import Client, ModelStatus, RemoteModel, connect
from fenc._sklearn import from_sklearn
from fenc._updates import Changes, compact, update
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
    "Changes",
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
    "Refit",
    "RemoteModel",
    "ResourceError",
    "Texts",
    "UnauthenticatedError",
    "UnavailableError",
    "UnsupportedError",
    "__version__",
    "aio",
    "compact",
    "connect",
    "features",
    "fit",
    "from_image_processor",
    "from_sklearn",
    "load",
    "ray",
    "refit",
    "spark",
    "update",
]
