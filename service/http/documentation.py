"""The pages for a person who has just arrived. They load nothing from the internet."""

from importlib.resources import files
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse

from service import __version__
from service.operations.table import OPERATIONS

router = APIRouter(tags=["system"])

FIRST_REQUEST = '{"model": {"type": "binomial", "data": {"successes": 7, "trials": 15}}}'


@router.get("/", operation_id="welcome", summary="Where do I start?", response_class=PlainTextResponse)
async def welcome(request: Request) -> str:
    """A first request to paste, and the questions that the server answers. Needs no key."""
    base = request.base_url
    questions = "\n".join(f"  POST /v1/{operation.name:<10} {operation.summary}" for operation in OPERATIONS)
    return f"""bayesd {__version__}: Bayesian inference over HTTP.

7 of 15 visitors bought something. To ask what the true rate is:

  curl {base}v1/posterior -H 'Content-Type: application/json' -d '{FIRST_REQUEST}'

If the server has API keys, add -H 'Authorization: Bearer KEY'.

{questions}

For long work, send the same body to /v1/jobs/<operation>.
Every field, with examples to run: {base}docs
To generate a client: {base}openapi.json
"""


@router.get("/docs", include_in_schema=False)
async def reference() -> HTMLResponse:
    # Relative addresses, so that the page also works under a proxy's prefix.
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="bayesd",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="data:,",
        swagger_ui_parameters={"tryItOutEnabled": True, "defaultModelsExpandDepth": 0, "validatorUrl": None},
    )


@router.get("/docs/{name}", include_in_schema=False)
def reference_asset(name: Literal["swagger-ui-bundle.js", "swagger-ui.css"]) -> FileResponse:
    return FileResponse(str(files("fastapi_offline") / "static" / name))
