"""Shows the newest report of a running log over HTTP, as `serve` shows a stream's."""

import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from streameval.cli.progress import say
from streameval.core.errors import StreamevalError
from streameval.evaluation.report import Report
from streameval.export.page import render_page
from streameval.service.security import PRIVATE_HEADERS, is_direct
from streameval.service.settings import split_address


class LivePage(ThreadingHTTPServer):
    def __init__(self, listen: str) -> None:
        self.report: Report | None = None
        self.running = True
        host, port = split_address(listen, "--listen")
        self.host = host
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise StreamevalError(f"cannot listen on {listen}: {error.strerror}") from None
        self._url = f"http://{listen.strip().rpartition(':')[0]}:{self.server_port}/"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        say(f"the page is at {self._url}")
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def show(self, report: Report, _: int) -> None:
        self.report = report

    def stay(self, report: Report) -> None:
        """Shows the last report until the user interrupts."""
        self.report, self.running = report, False
        with suppress(KeyboardInterrupt):
            say(f"still showing {self._url}; Ctrl-C ends it")
            while True:  # Polars's signal handler keeps an interrupt from ending a wait on a lock.
                time.sleep(1)


class _Handler(BaseHTTPRequestHandler):
    server: LivePage

    def do_GET(self) -> None:
        if not is_direct(self.headers.get("Host", self.server.host), self.server.host):
            self.send_error(403, "Ask for it by IP address or as localhost")
            return
        if self.path != "/":
            self.send_error(404)
            return
        running = self.server.running  # Read first, so that a page that stops refreshing is the last.
        page = render_page(self.server.report, live=running).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(page)))
        for header in PRIVATE_HEADERS.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(page)

    def log_message(self, *_: Any, **__: Any) -> None:
        pass
