"""A loopback TCP relay that counts round trips, and can delay each as a distant server would."""

import asyncio
import threading
from contextlib import contextmanager, suppress


class Relay:
    def __init__(self, target_port, delay):
        self._target_port, self._delay = target_port, delay
        self.round_trips = 0

    async def serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target_port)
        is_answered = [True]

        async def pump(source, sink, is_request):
            with suppress(ConnectionError, asyncio.CancelledError):
                while data := await source.read(1 << 20):
                    if is_request and is_answered[0]:
                        self.round_trips += 1
                        await asyncio.sleep(self._delay)
                    is_answered[0] = not is_request
                    sink.write(data)
            sink.close()

        with suppress(asyncio.CancelledError):
            await asyncio.gather(
                pump(from_client, to_server, True), pump(from_server, to_client, False)
            )


@contextmanager
def relay_to(port, delay=0.0):
    """Yields a Relay, which listens on its `port`."""
    relay, loop = Relay(port, delay), asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(relay.serve, "127.0.0.1", 0))
    relay.port = server.sockets[0].getsockname()[1]
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    async def stop():
        server.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    try:
        yield relay
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
