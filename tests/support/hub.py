"""A stand-in for the Hugging Face hub on loopback, which the real client talks to."""

import hashlib
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@contextmanager
def serving(files, home, broken=()):
    """`files` maps (repository, revision, file) to bytes. Yields a client's environment, and the paths asked for.

    The connection breaks in the middle of any content that is in `broken` at the time.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            parts = re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/([^?]+).*", unquote(self.path))
            content = files.get(parts.groups()) if parts else None
            self.send_response(404 if content is None else 200)
            if content is None:
                self.send_header("X-Error-Code", "EntryNotFound")
            else:
                self.send_header("X-Repo-Commit", parts[2] if len(parts[2]) == 40 else "1" * 40)
                self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            return content or b""

        def do_GET(self):
            content = self.do_HEAD()
            self.wfile.write(content[: len(content) // 2] if content in broken else content)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        environment = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        unset = dict.fromkeys(["HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "HF_HUB_DISABLE_PROGRESS_BARS"])
        try:
            yield environment | unset | {"HF_HOME": home, "HF_HUB_DISABLE_XET": "1"}, requests
        finally:
            server.shutdown()
