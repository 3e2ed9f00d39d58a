"""The package's exceptions. Each has the engine's or the server's own message."""


class Error(Exception):
    """Any failure of fenc's. `code` is gRPC's name for its kind."""

    code = "UNKNOWN"


class InvalidInputError(Error, ValueError):
    """An input, a frame, a model's file or an argument is at fault."""

    code = "INVALID_ARGUMENT"


class NotFoundError(Error, FileNotFoundError):
    """There is no such model, at that path or on that server."""

    code = "NOT_FOUND"


class UnsupportedError(Error, NotImplementedError):
    """The model has an operator that fenc lacks."""

    code = "UNIMPLEMENTED"


class ExportError(Error, ValueError):
    """A pipeline has a step or an option that a model could not reproduce."""

    code = "EXPORT"  # No server gives it.


class ModelChangedError(Error):
    """The model's files changed meanwhile. Another try may succeed."""

    code = "ABORTED"


class ResourceError(Error):
    """A limit on size or memory was passed."""

    code = "RESOURCE_EXHAUSTED"


class UnavailableError(Error, ConnectionError):
    """The server could not be reached, or could not serve, in any attempt."""

    code = "UNAVAILABLE"


class DeadlineError(Error, TimeoutError):
    """The timeout passed."""

    code = "DEADLINE_EXCEEDED"


class UnauthenticatedError(Error, PermissionError):
    """The token is missing or wrong."""

    code = "UNAUTHENTICATED"


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


def from_status(code: str, message: str) -> Error:
    error = _BY_CODE.get(code, Error)(message)
    error.code = code
    return error
