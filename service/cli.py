"""The `bayesd` command. Each subcommand imports what it needs, so that `--help` is quick."""

import gc
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from service.settings import Settings

app = typer.Typer(help="Bayesian inference as a service.", no_args_is_help=True, pretty_exceptions_enable=False)


def _flag(name: str, description: str) -> Any:
    return typer.Option(f"--{name.replace('_', '-')}", envvar=f"BAYESD_{name.upper()}", help=description)


DataDir = Annotated[Path | None, _flag("data_dir", "Where the SQLite database is kept.")]
DatabaseUrl = Annotated[str | None, _flag("database_url", "A PostgreSQL URL, to share state between machines.")]
Workers = Annotated[int | None, _flag("workers", "How many jobs run at once. By default, one for each core.")]


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Imports make little garbage, and looking for it was measured at a quarter of the time to get ready."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def read_settings(**flags: Any) -> Settings:
    """The environment's settings, overridden by the flags that were given."""
    from pydantic import ValidationError

    from service.settings import Settings

    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as failure:
        fault = failure.errors()[0]
        raise typer.BadParameter(fault["msg"], param_hint=f"BAYESD_{str(fault['loc'][0]).upper()}") from None


@app.command()
def serve(
    host: Annotated[str | None, _flag("host", "The address to listen on: 127.0.0.1 by default.")] = None,
    port: Annotated[int | None, _flag("port", "The port to listen on: 8000 by default.")] = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    workers: Workers = None,
    api_keys: Annotated[str | None, _flag("api_keys", "Comma-separated `owner:key` pairs, or bare keys.")] = None,
    no_auth: Annotated[bool | None, _flag("no_auth", "Let in anyone who can connect, on any address.")] = None,
) -> None:
    """Serve the API and run jobs. With --workers 0, only serve."""
    settings = read_settings(**locals())
    with _without_garbage_collection():
        from service import server
    server.serve(settings)


@app.command()
def worker(data_dir: DataDir = None, database_url: DatabaseUrl = None, workers: Workers = None) -> None:
    """Run jobs, and serve nothing."""
    settings = read_settings(**locals())
    with _without_garbage_collection():
        from service import server
    server.work(settings)


@app.command()
def run(
    operation: Annotated[str, typer.Argument(help="As in the route: posterior, ab-test and so on.")],
    request: Annotated[typer.FileBinaryRead, typer.Argument(help="A file with the JSON request, or - to read it in.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON on a terminal too.")] = False,
) -> None:
    """Answer one request with no server: as tables on a terminal, as JSON when piped."""
    from service import terminal
    from service.answering import BY_NAME

    if operation not in BY_NAME:
        raise typer.BadParameter(f"Choose from {', '.join(BY_NAME)}.", param_hint="OPERATION")
    as_json = as_json or not sys.stdout.isatty()
    folder = Path(request.name).parent
    raise typer.Exit(terminal.run(BY_NAME[operation], request.read(), folder, read_settings(), as_json))


@app.command()
def warm_up() -> None:
    """Compile the kernels into the cache, so that the next start is quick."""
    from engine.warm_up import warm_up

    warm_up()


@app.command()
def openapi() -> None:
    """Print the OpenAPI document."""
    from service.app import create_app
    from service.settings import Settings

    print(json.dumps(create_app(Settings.model_construct()).api.openapi(), indent=1))
