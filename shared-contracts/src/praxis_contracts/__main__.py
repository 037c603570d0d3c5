"""`python -m praxis_contracts POLICY`: serve from an environment that has only this package."""

import argparse

from praxis_contracts.errors import PraxisError
from praxis_contracts.loading import import_policy
from praxis_contracts.server import serve
from praxis_contracts.transport import DEFAULT_ADDRESS


def main() -> None:
    parser = argparse.ArgumentParser("python -m praxis_contracts", description="Serve a policy.")
    parser.add_argument("policy", help="module:name or file.py:name")
    parser.add_argument("--bind", default=DEFAULT_ADDRESS, help="tcp://HOST:PORT or ipc://PATH")
    parser.add_argument("--keys", help="folder of CURVE keys; required beyond loopback")
    parser.add_argument("--batch-size", type=int, default=64, help="most rows merged into a call")
    args = parser.parse_args()
    try:
        policy, identity = import_policy(args.policy)
        serve(policy, args.bind, keys=args.keys, batch_size=args.batch_size, identity=identity)
    except PraxisError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
