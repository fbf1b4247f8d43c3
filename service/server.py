"""Running as a process of its own: `bayesd serve` and `bayesd worker`."""

import asyncio
import os
import signal
import socket
import sys
import threading
from typing import NoReturn

import structlog
import uvicorn

from service.app import create_app
from service.logs import configure_logging
from service.runtime import Runtime
from service.settings import Settings

# The event loop gives up the GIL at every system call, and a busy thread then keeps it this long. The default is 5 ms.
SWITCH_INTERVAL_SECONDS = 0.0005
KEEP_ALIVE_SECONDS = 75  # longer than load balancers keep an idle connection, so that they close it first

_log = structlog.get_logger()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, runtime: Runtime) -> None:
        super().__init__(config)
        self._runtime = runtime

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Drain jobs and requests side by side, not one after the other."""
        await asyncio.gather(asyncio.to_thread(self._runtime.stop), super().shutdown(sockets))


def serve(settings: Settings) -> None:
    configure_logging()
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
    try:
        app = create_app(settings)
    except ValueError as refusal:
        sys.exit(str(refusal))
    runtime = app.api.state.runtime
    runtime.on_failure = _abort
    config = uvicorn.Config(
        app,
        host=settings.host,
        port=settings.port,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=round(settings.drain_seconds),
    )
    _log.info("serving", url=f"http://{settings.host}:{settings.port}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # uvicorn raises the signal again when it has finished
    try:
        _Server(config, runtime).run()
    except KeyboardInterrupt:
        _log.info("stopped")


def work(settings: Settings) -> None:
    if not settings.workers:
        sys.exit("A worker needs BAYESD_WORKERS to be at least 1.")
    configure_logging()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    runtime = Runtime(settings)
    runtime.on_failure = _abort
    runtime.start()
    stop.wait()
    runtime.close()


def _abort(error: Exception) -> NoReturn:
    """No request has been seen yet, so the message holds nobody's data."""
    _log.error("cannot start", cause=str(error), exc_info=error)
    os._exit(1)
