"""A host of images on loopback, which can misbehave."""

import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.asked[self.path].append(time.time())
        with suppress(ConnectionError):
            self.server.answer(self, len(self.server.asked[self.path]))

    do_POST = do_GET

    def reply(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body) if length is None else length, **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def drop(self, body):
        """Promise the whole body, send half of it, and hang up."""
        self.reply(200, body[: len(body) // 2], length=len(body))
        self.close_connection = True

    def log_message(self, *arguments):
        pass


@contextmanager
def image_host(answer):
    """`answer(request, attempt)` replies. The server's `asked` has the times at which each path was asked for."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.asked, server.url = answer, defaultdict(list), f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *request: None
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
