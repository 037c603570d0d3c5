"""What the conformance checks of all kinds of plugin share."""

import contextlib
from collections.abc import Iterator

from praxis_contracts.errors import ContractError, PraxisError, describe


class _Broken(Exception):
    pass


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise _Broken(problem)


@contextlib.contextmanager
def checking(kind: str) -> Iterator[None]:
    """Decorates a check, so that a failed `expect` and a crash are both a ContractError."""
    try:
        yield
    except _Broken as broken:
        raise ContractError(f"the {kind} does not conform: {str(broken).rstrip('.')}.") from None
    except PraxisError:
        raise
    except Exception as error:
        raise ContractError(f"the {kind} does not conform: it raised {describe(error)}") from error
