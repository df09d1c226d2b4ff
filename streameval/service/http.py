"""What `serve` answers over HTTP. Every process answers for its own roles."""

import asyncio
import hmac
import logging
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from aiohttp import BasicAuth, web
from aiohttp.typedefs import Handler, Middleware

from streameval.core.errors import StreamevalError, UsageError
from streameval.export.page import render_page
from streameval.export.prometheus import render
from streameval.service.export.role import Export, Rendered
from streameval.service.role import Role, pipeline_metric
from streameval.service.security import PRIVATE_HEADERS, is_direct, is_loopback
from streameval.service.settings import ServiceSettings, split_address

log = logging.getLogger(__name__)

_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
_OPEN_PATHS = ("/metrics", "/healthz", "/readyz")
"""These name no user or item. Any other path is private."""
_ID_FIELDS = {"user", "item", "session", "anonymous_id"}


class Endpoints:
    def __init__(self, settings: ServiceSettings, roles: list[Role]) -> None:
        self._settings = settings
        self._roles = roles
        self._export = next((role for role in roles if isinstance(role, Export)), None)

    async def metrics(self, _: web.Request) -> web.Response:
        progress = pipeline_metric(
            self._settings,
            "progress_timestamp_seconds",
            "When a role last did some work, or made sure that there was none.",
            {role.name: role.progress_at for role in self._roles},
            "role",
        )
        pipeline = render(None, [progress, *(metric for role in self._roles for metric in role.series())])
        figures = self._export.rendered.metrics if self._export and self._export.rendered else b""
        return web.Response(body=figures + pipeline, headers={"Content-Type": _PROMETHEUS_TEXT})

    async def report(self, _: web.Request) -> web.Response:
        rendered = self._rendered()
        if rendered is None:
            return web.json_response({"error": "no report yet; /readyz says why"}, status=503)
        return web.json_response(text=await asyncio.to_thread(lambda: rendered.json))

    async def page(self, _: web.Request) -> web.Response:
        rendered = self._rendered()
        page = await asyncio.to_thread(lambda: rendered.page if rendered else render_page(None, live=True))
        return web.Response(text=page, content_type="text/html")

    async def health(self, _: web.Request) -> web.Response:
        limit = self._settings.seconds("stalled_after")
        return _verdict(
            [
                f"{role.name} has made no progress for {stalled:.0f} s: {role.activity()}"
                for role in self._roles
                if (stalled := time.time() - role.progress_at) > limit
            ]
        )

    async def readiness(self, _: web.Request) -> web.Response:
        return _verdict(
            [f"{role.name} waits for {need}" for role in self._roles if (need := role.waiting_for())]
        )

    def _rendered(self) -> Rendered | None:
        if self._export is None:
            raise web.HTTPNotFound(text="this process does not have the export role\n")
        return self._export.rendered


def _verdict(problems: list[str]) -> web.Response:
    return web.Response(text="\n".join(problems or ["ok"]) + "\n", status=503 if problems else 200)


def _guard(host: str, has_pages: bool, token: str | None) -> Middleware:
    """What an address gives to whom. The peer's address counts for nothing, as a proxy's may be loopback."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        private = request.path not in _OPEN_PATHS
        if token is not None and hmac.compare_digest(_offered_token(request), token.encode()):
            pass
        elif private and token is not None:
            challenge = {"WWW-Authenticate": 'Basic realm="streameval"'}
            raise web.HTTPUnauthorized(text="give the page token as the password\n", headers=challenge)
        elif private and not has_pages:
            raise web.HTTPForbidden(
                text="pages name users and items, so they are not open to the network; "
                "set page_listen or a page token\n"
            )
        elif (private or is_loopback(host)) and not is_direct(request.headers.get("Host", host), host):
            raise web.HTTPForbidden(text="ask for it by IP address or as localhost, or give a page token\n")
        response = await handler(request)
        response.headers.update(PRIVATE_HEADERS)
        return response

    return guard


def _offered_token(request: web.Request) -> bytes:
    """A program sends it as a bearer token, and a browser as the password of any user."""
    header = request.headers.get("Authorization", "")
    scheme, _, token = header.partition(" ")
    with suppress(ValueError):
        token = token if scheme.lower() == "bearer" else BasicAuth.decode(header).password
        return token.encode()
    return b""


def check_exposure(settings: ServiceSettings) -> str:
    """Who can see the pages. Refuses settings that would put ids into an open /metrics."""
    local = is_loopback(split_address(settings.listen, "listen")[0])
    if not local and (ids := _ID_FIELDS.intersection(settings.slices)):
        raise UsageError(
            f"slices: {min(ids)!r} would put ids into /metrics, which listen opens to the network"
        )
    if settings.security.page_token() is not None:
        return "pages need the token"
    if settings.page_listen is not None:
        return f"pages are open to whoever reaches {settings.page_listen}"
    return (
        "pages are open to this machine only" if local else "pages are off: set page_listen or a page token"
    )


@asynccontextmanager
async def listening(settings: ServiceSettings, roles: list[Role]) -> AsyncIterator[None]:
    exposure, endpoints = check_exposure(settings), Endpoints(settings, roles)
    async with AsyncExitStack() as stack:
        url = await stack.enter_async_context(_site(settings, "listen", endpoints))
        log.info("%r is at %s (%s)", settings.name, url, exposure)
        if settings.page_listen is not None:
            log.info(
                "its page is at %s",
                await stack.enter_async_context(_site(settings, "page_listen", endpoints)),
            )
        yield


@asynccontextmanager
async def _site(settings: ServiceSettings, setting: str, endpoints: Endpoints) -> AsyncIterator[str]:
    address: str = getattr(settings, setting)
    host, port = split_address(address, setting)
    has_pages = setting == "page_listen" or is_loopback(host)
    app = web.Application(middlewares=[_guard(host, has_pages, settings.security.page_token())])
    app.router.add_get("/", endpoints.page)
    app.router.add_get("/metrics", endpoints.metrics)
    app.router.add_get("/report.json", endpoints.report)
    app.router.add_get("/healthz", endpoints.health)
    app.router.add_get("/readyz", endpoints.readiness)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            reason = (error.strerror or str(error)).rpartition(": ")[2]
            raise StreamevalError(
                f"cannot listen on {address}: {reason}; {other_address(setting)}"
            ) from error
        yield f"http://{address.strip().rpartition(':')[0]}:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


def other_address(setting: str) -> str:
    return f"name another address with {'--listen' if setting == 'listen' else setting}"
