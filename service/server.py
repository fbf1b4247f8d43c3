"""Running as a process of its own."""

import gc
import sys

import uvicorn

from service.app import create_app
from service.logs import configure_logging
from service.settings import Settings


def serve(settings: Settings) -> None:
    configure_logging()
    try:
        app = create_app(settings)
    except ValueError as refusal:
        sys.exit(str(refusal))
    gc.freeze()
    uvicorn.run(
        app,
        host=settings.host,
        port=settings.port,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
