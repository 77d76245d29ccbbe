"""The SDK's exceptions. Those that an environment or an expert raises propagate unchanged."""


class Error(Exception):
    """Base class of the SDK's exceptions."""


class InvalidInput(Error, ValueError):
    """A setting, a space or a value is invalid. The call stored nothing."""


class InvalidElement(InvalidInput):
    """A value has the right shape, but an element is NaN, too large, or not a valid class."""

    index: tuple[int, ...] = ()
    """The index of the first invalid element. Empty for a scalar."""
    description: str = ""
    """The message without the index."""


class NotFound(Error, LookupError):
    """The run or the version does not exist."""


class AlreadyExists(Error, ValueError):
    """A run with this name exists, and `exist_ok` is false or its settings differ."""


class Denied(Error, PermissionError):
    """The token is missing, unknown or revoked, or its role or its run does not allow the call."""


class Unavailable(Error, ConnectionError):
    """The server is unreachable, or cannot write to its store."""


class RunFailed(Error, RuntimeError):
    """The run ended without a result, for example because training diverged."""


class DataLoss(Error, RuntimeError):
    """Steps could not be delivered, or the server has lost steps that it had acknowledged."""
