"""Who is calling: by API key, or, where there are no keys, anyone on this machine but a web page."""

import hashlib
import hmac
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from service.problems import Problem
from service.settings import Settings, is_loopback


class Caller(NamedTuple):
    owner: str
    is_operator: bool = False


LOCAL = Caller("local")


def _digest(key: bytes) -> bytes:
    return hashlib.blake2s(key).digest()


def parse_keys(settings: Settings) -> dict[bytes, Caller]:
    """Callers by the digest of their key. Raises ValueError for a list that cannot be what was meant."""
    if settings.api_keys is None:
        return {}
    operators = {name.strip() for name in settings.operators.split(",")}
    callers: dict[bytes, Caller] = {}
    for entry in filter(str.strip, settings.api_keys.get_secret_value().split(",")):
        owner, key = (part.strip() for part in (entry.split(":", 1) if ":" in entry else ("", entry)))
        digest = _digest(key.encode())
        # Owners are stored and logged, so a bare key goes by a name that does not reveal it.
        caller = Caller(owner or f"key-{digest.hex()[:16]}", (owner or key) in operators)
        if not key or callers.setdefault(digest, caller) != caller:
            raise ValueError("BAYESD_API_KEYS holds an empty key, or one key for two owners.")
    if not callers:
        raise ValueError("BAYESD_API_KEYS holds no key.")
    return callers


class Authenticator:
    def __init__(self, settings: Settings) -> None:
        self._callers = parse_keys(settings)
        self._any_host = settings.no_auth
        if not (self._callers or settings.no_auth or is_loopback(settings.host)):
            raise ValueError(
                f"Refusing to listen on {settings.host} without keys. "
                "Set BAYESD_API_KEYS, or BAYESD_NO_AUTH=true to let in anyone who can connect."
            )

    def identify(self, method: str, headers: Mapping[bytes, bytes]) -> Caller:
        if self._callers:
            return self._by_key(headers.get(b"authorization", b""))
        host = headers.get(b"host", b"localhost")
        if not (self._any_host or _names_this_machine(host)):  # a page can point its own domain at 127.0.0.1
            raise Problem(403, "forbidden", "Without API keys, the Host header must be localhost or 127.0.0.1.")
        if method not in ("GET", "HEAD") and _is_cross_site(host, headers):
            raise Problem(403, "forbidden", "Without API keys, pages from other sites may not send requests.")
        return LOCAL

    def _by_key(self, authorization: bytes) -> Caller:
        scheme, _, key = authorization.partition(b" ")
        digest = _digest(key.strip())
        matches = [caller for known, caller in self._callers.items() if hmac.compare_digest(known, digest)]
        if matches and scheme.lower() == b"bearer":
            return matches[0]
        detail = "Send a valid API key as `Authorization: Bearer KEY`."
        raise Problem(401, "unauthorized", detail, headers={"WWW-Authenticate": "Bearer"})


@lru_cache(maxsize=16)
def _names_this_machine(host: bytes) -> bool:
    text = host.decode("latin-1").lower()
    return is_loopback(text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0])


def _is_cross_site(host: bytes, headers: Mapping[bytes, bytes]) -> bool:
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != host
