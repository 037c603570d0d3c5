"""openpi's own client and encoding, in an environment of their own.

Its server is not in the client's package. This one does what that does for a request: an asyncio
WebSocket without compression that unpacks, infers and packs.
"""

import asyncio
import multiprocessing
import statistics
import sys
import time

import numpy as np
from openpi_client import msgpack_numpy
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from websockets.asyncio.server import serve


async def answer(socket):
    packer = msgpack_numpy.Packer()
    await socket.send(packer.pack({}))
    async for request in socket:
        msgpack_numpy.unpackb(request)
        await socket.send(packer.pack({"actions": np.zeros((10, 7), np.float32)}))


async def listen(ports):
    async with serve(answer, "127.0.0.1", 0, compression=None, max_size=None) as server:
        ports.put(server.sockets[0].getsockname()[1])
        await server.serve_forever()


def run_server(ports):
    asyncio.run(listen(ports))


if __name__ == "__main__":
    calls, size = map(int, sys.argv[1:])
    ports = multiprocessing.Queue()
    multiprocessing.Process(target=run_server, args=[ports], daemon=True).start()
    client = WebsocketClientPolicy("127.0.0.1", ports.get())
    images = np.random.default_rng(0).integers(256, size=(2, size, size, 3), dtype=np.uint8)
    observation = {
        "observation/image": images[0],
        "observation/wrist_image": images[1],
        "observation/state": np.zeros(8, np.float32),
        "prompt": "put the bowl on the plate",
    }
    times = []
    for _ in range(calls):
        started = time.perf_counter()
        client.infer(observation)
        times.append(time.perf_counter() - started)
    print(1000 * statistics.median(times))
    client._ws.close()
