"""Load a policy from `module:name` or `file.py:name`, and say which policy it is."""

import importlib
import importlib.util
import sys
import uuid
from pathlib import Path
from types import ModuleType

from praxis_contracts.errors import PraxisError, describe, unknown
from praxis_contracts.fingerprints import code_fingerprint, fingerprint
from praxis_contracts.policy import Policy


class CodeIdentity(str):
    """Of a policy that declares none. It covers the code, and not the weights that this loads."""


def identity_of(policy: object) -> str:
    """The policy's own `identity`. Without one it equals no other: its weights are unknown."""
    declared = getattr(policy, "identity", None)
    if isinstance(declared, CodeIdentity):
        return declared
    return str(declared or f"{type(policy).__qualname__}@unidentified-{uuid.uuid4().hex[:12]}")


def require_policy(candidate: object, source: str) -> Policy:
    if isinstance(candidate, type) or not isinstance(candidate, Policy):
        raise PraxisError(
            f"{source} is not a policy. It must be an object with reset(episode_ids) and "
            "act(observations, *, action_spec, episode_ids)."
        )
    return candidate


def import_policy(reference: str) -> tuple[Policy, str]:
    """The policy, or what the class or function makes; and its identity, by default its code's."""
    source, _, name = reference.rpartition(":")
    if not source:
        raise PraxisError(f"{reference!r} names no policy. Write file.py:NAME or module:NAME.")
    try:
        module = _import(source)
        if not hasattr(module, name):
            public = [attribute for attribute in vars(module) if not attribute.startswith("_")]
            raise PraxisError(f"{source}: {unknown('name', name, public)}")
        found = getattr(module, name)
        if isinstance(found, type) or (callable(found) and not isinstance(found, Policy)):
            found = found()
    except PraxisError:
        raise
    except Exception as error:
        raise PraxisError(f"cannot load the policy {reference}: {describe(error)}") from error
    policy = require_policy(found, reference)
    label = Path(source).stem if source.endswith(".py") else source
    declared = getattr(policy, "identity", None)
    if declared:
        return policy, str(declared)
    return policy, CodeIdentity(f"{label}:{name}@{code_fingerprint(module)}")


def _import(source: str) -> ModuleType:
    path = Path(source).expanduser().resolve() if source.endswith(".py") else None
    # As when Python runs a script or a module: its neighbours can be imported.
    if (folder := str(path.parent if path else Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    if path is None:
        return importlib.import_module(source)
    name = f"praxis_policy_{fingerprint(str(path))}"  # `random.py` must not replace `random`.
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Not through the bytecode cache, which misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
