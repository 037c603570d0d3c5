"""ZeroMQ sockets that are private by default: loopback, a local file, or CURVE keys."""

import ipaddress
from pathlib import Path
from urllib.parse import urlsplit

import zmq
import zmq.auth
from zmq.auth.thread import ThreadAuthenticator

from praxis_contracts.errors import PraxisError
from praxis_contracts.wire import MAX_MESSAGE_BYTES

DEFAULT_ADDRESS = "tcp://127.0.0.1:5555"


def make_keys(folder: Path) -> None:
    """Write a server's and a client's CURVE key pairs into a new folder, for the owner alone."""
    if folder.exists():
        raise PraxisError(f"{folder} exists. Name a new folder, so that no keys are overwritten.")
    folder.mkdir(mode=0o700, parents=True)
    for role in ("server", "client"):
        _, secret = zmq.auth.create_certificates(folder, role)
        Path(secret).chmod(0o600)


class Endpoint:
    """One socket with its own context, which closes at once whatever is still unsent."""

    def __init__(self, address: str, *, bind: bool, keys: Path | None = None) -> None:
        address = private_address(address, bind=bind, encrypted=keys is not None)
        self._context = zmq.Context()
        self._authenticator: ThreadAuthenticator | None = None
        self.socket = self._context.socket(zmq.ROUTER if bind else zmq.DEALER)
        self.socket.linger = 0
        self.socket.ipv6 = "[" in address
        # Above the stated limit, so that a message a little too large gets a refusal in words.
        self.socket.maxmsgsize = 2 * MAX_MESSAGE_BYTES
        try:
            if keys is not None:
                self._encrypt(keys, server=bind)
            if bind:
                self.socket.router_mandatory = True
                self.socket.rcvhwm = 16
                if address.startswith("tcp"):  # A machine that vanishes closes no connection.
                    self.socket.heartbeat_ivl, self.socket.heartbeat_timeout = 5_000, 60_000
                self.socket.bind(address)
            else:
                self.socket.rcvhwm = 0
                self.socket.connect(address)
        except (zmq.ZMQError, OSError, ValueError) as error:
            self.close()
            raise PraxisError(
                f"cannot {'listen on' if bind else 'connect to'} {address}: {error}. "
                "Check the address and the keys, or choose another port."
            ) from error
        self.address = self.socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def _encrypt(self, keys: Path, *, server: bool) -> None:
        own, peer = ("server", "client") if server else ("client", "server")
        public, secret = zmq.auth.load_certificate(keys / f"{own}.key_secret")
        peer_key, _ = zmq.auth.load_certificate(keys / f"{peer}.key")
        if secret is None:
            raise ValueError(f"{own}.key_secret holds no secret key")
        self.socket.curve_publickey, self.socket.curve_secretkey = public, secret
        if server:
            # CURVE alone would admit anyone who has the server's public key.
            self._authenticator = ThreadAuthenticator(self._context)
            self._authenticator.start()
            self._authenticator.configure_curve_callback("*", _OneKey(peer_key))
            self.socket.curve_server = True
        else:
            self.socket.curve_serverkey = peer_key

    def close(self) -> None:
        self.socket.close()
        if self._authenticator is not None:
            self._authenticator.stop()
            self._authenticator = None
        self._context.term()


class _OneKey:
    def __init__(self, key: bytes) -> None:
        self.key = key

    def callback(self, domain: str, key: bytes) -> bool:
        return key == self.key


def private_address(address: str, *, bind: bool, encrypted: bool) -> str:
    if address.startswith("ipc://"):
        path = Path(address.removeprefix("ipc://"))
        if bind and path.exists() and not path.is_socket():
            raise PraxisError(f"listening on {address} would delete {path}. Name another path.")
        return address
    address = address.replace("tcp://localhost:", "tcp://127.0.0.1:")
    if not address.startswith("tcp://"):
        raise PraxisError(f"{address!r} is not an address. Use tcp://HOST:PORT or ipc://PATH.")
    if not encrypted and not is_loopback(address):
        raise PraxisError(
            f"{address} is not a loopback address, so it needs CURVE keys. Make them with "
            "`praxis-eval keys FOLDER`, and pass `--keys FOLDER` to the server and its clients."
        )
    return address


def is_loopback(address: str) -> bool:
    try:
        # After a semicolon ZeroMQ reads a second address, which is the real peer.
        host = urlsplit(address).hostname or ""
        return ipaddress.ip_address(host).is_loopback and not set(";@") & set(address)
    except ValueError:
        return False
