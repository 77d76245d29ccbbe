"""The two messages that a worker in another process receives: its job, and the run's location."""

import io
import pickle
import pkgutil
import sys
import threading
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, Self

from daggerfleet._rollout.env_spec import EnvSpec
from daggerfleet._rollout.outcome import OutcomeReader
from daggerfleet.credentials import Credentials
from daggerfleet.errors import InvalidInput

if TYPE_CHECKING:
    from daggerfleet._transport.run_handle import RunHandle


@dataclass(frozen=True)
class RunLocation:
    address: str
    credentials: Credentials
    name: str

    @classmethod
    def from_handle(cls, handle: "RunHandle") -> Self:
        return cls(handle.channel.address, handle.channel.credentials, handle.name)


@dataclass(frozen=True)
class Job:
    """The user's environment, expert and predicates."""

    env_spec: EnvSpec
    expert: Any
    outcomes: OutcomeReader

    def serialize(self) -> bytes:
        """Returns the argument of `run_job`. Raises InvalidInput if the job is not picklable."""
        if isinstance(self.expert, Mapping):
            expert = {task: _make_picklable(expert) for task, expert in self.expert.items()}
        else:
            expert = _make_picklable(self.expert)
        job = replace(self, expert=expert)
        try:
            return _serialize_value((job, _serialize_registry(self.env_spec.env)))
        except Exception as error:
            raise InvalidInput(
                "workers: the environment or the expert cannot be sent to another process "
                f"({error}); use workers=1, or pass a class for each worker to instantiate"
            ) from error


def _make_picklable(expert: Any) -> Any:
    if not hasattr(getattr(expert, "expert", expert), "predict"):  # The import is slow.
        return expert
    from daggerfleet._rollout.expert_adapters import make_picklable

    return make_picklable(expert)


def _serialize_value(value: object) -> bytes:
    import cloudpickle

    class JobPickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            # The worker cannot import a module that was loaded directly from a file.
            if isinstance(value, type | FunctionType):
                module = sys.modules.get(value.__module__)
                has_source = str(getattr(module, "__file__", "")).endswith(".py")
                if has_source and not _is_importable(value.__module__):
                    cloudpickle.register_pickle_by_value(module)
            return super().reducer_override(value)

    JobPickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def _resolve_local_entry_point(spec: Any) -> Any:
    """Replaces an entry point "MODULE:NAME" with its object if a worker cannot import MODULE."""
    if isinstance(spec.entry_point, str):
        module_name = spec.entry_point.partition(":")[0]
        if module_name == "__main__" or (
            module_name in sys.modules and not _is_importable(module_name)
        ):
            return replace(spec, entry_point=pkgutil.resolve_name(spec.entry_point))
    return spec


def _serialize_registry(env: Any) -> dict[str, bytes]:
    """Returns Gymnasium's registered specs by id, since a factory or an expert may make any id.

    Omits those that are not picklable, unless the id is `env`.
    """
    serialized_specs = {}
    for env_id, spec in getattr(sys.modules.get("gymnasium"), "registry", {}).items():
        try:
            serialized_specs[env_id] = _serialize_value(_resolve_local_entry_point(spec))
        except Exception:
            if env_id == env:
                raise
    return serialized_specs


def _restore_registry(serialized_specs: dict[str, bytes], env: Any) -> None:
    """Skips the specs that this process cannot load, unless the id is `env`."""
    # A module that registers these ids may be imported later.
    warnings.filterwarnings("ignore", ".*Overriding environment .* already in registry")
    for env_id, serialized_spec in serialized_specs.items():
        try:
            import gymnasium

            gymnasium.registry[env_id] = pickle.loads(serialized_spec)
        except Exception:
            if env_id == env:
                raise


def _is_importable(module_name: str) -> bool:
    """Returns whether a new interpreter with the same `sys.path` would find the module."""
    package = module_name.partition(".")[0]
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return any(finder.find_spec(package, None) for finder in finders)


def run_job(
    serialized_job: bytes, get_location: Callable[[], RunLocation], stop: threading.Event
) -> None:
    """Runs a rollout in this process until the run ends or `stop` is set.

    `get_location` is called after the environments and experts are set up, and may block until
    the server is ready.
    """
    job, serialized_specs = pickle.loads(serialized_job)
    _restore_registry(serialized_specs, job.env_spec.env)
    from daggerfleet._rollout.environments import Environments
    from daggerfleet._rollout.factory import create_rollout
    from daggerfleet._rollout.options import RolloutOptions
    from daggerfleet.client import Client

    with closing(Environments(job.env_spec)) as environments:
        rollout = create_rollout(environments, job.expert, job.outcomes, stop)
        location = get_location()
        with Client(location.address, credentials=location.credentials) as client:
            rollout.run(client.run(location.name).handle, RolloutOptions())
