"""Errors whose message is written for the user: it names the cause and the fix."""

import difflib
import errno
import os
from collections.abc import Iterable
from importlib import util


class PraxisError(Exception):
    """Something the user can fix. Commands print the message without a traceback."""


class ContractError(PraxisError):
    """A policy, an observation or an action does not fit the benchmark's contract."""


class PolicyError(PraxisError):
    """A call to a policy failed."""

    def __init__(self, message: str, *, shared: bool = False) -> None:
        super().__init__(message)
        self.shared = shared
        """The call also held another client's episodes, which may be the ones at fault."""


class ServerUnreachable(PraxisError):
    """A policy server did not answer in time, or no longer knows this client."""


def require(module: str, package: str, extra: str) -> None:
    """Refuse to go on without an optional dependency."""
    if util.find_spec(module) is None:
        raise PraxisError(
            f"this needs the extra {package}[{extra}]. Add it with `pip install "
            f"{module.replace('_', '-')}`."
        )


def describe(error: BaseException) -> str:
    """One line for an error, with its type unless the message was written for users."""
    return str(error) if isinstance(error, PraxisError) else f"{type(error).__name__}: {error}"


def stop_if_disk_full(error: BaseException) -> None:
    """Libraries raise it as types of their own, so it is known by the system's words."""
    if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
        raise PraxisError(
            "the disk is full, or your quota is used up. Free some space and run the same command "
            "again. Nothing that was finished is lost."
        ) from error


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Say that `name` is not a known `kind`, with the nearest valid name."""
    names = {option.casefold(): option for option in valid}
    nearest = difflib.get_close_matches(str(name)[:200].casefold(), names, n=1, cutoff=0.4)
    message = f"unknown {kind} {name!r}."
    if nearest:
        message += f" Did you mean {names[nearest[0]]!r}?"
    if 0 < len(names) <= 20:
        message += f" Valid: {', '.join(names.values())}."
    return message


def choose(kind: str, name: str, valid: Iterable[str]) -> str:
    """The valid name that `name` spells, in any letter case."""
    options = list(valid)
    if name in options:
        return name
    matches = [option for option in options if option.casefold() == name.strip().casefold()]
    if len(matches) != 1:
        raise PraxisError(unknown(kind, name, options))
    return matches[0]
