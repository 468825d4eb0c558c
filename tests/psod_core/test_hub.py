import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread


class Mirror(BaseHTTPRequestHandler):
    """Every file holds "abc". It speaks HTTP/1.0, so each request needs a new connection."""

    def do_HEAD(self):
        self.send_response(200)
        for header in (("X-Repo-Commit", "0" * 40), ("ETag", '"1"'), ("Content-Length", "3")):
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"abc")


def test_a_download_works_with_the_endless_timeouts_that_mirrors_ask_for(tmp_path):
    code = "from psod_core.hub import Pretrained; print(Pretrained('a/b').file('c').read_text())"
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": "1500000000",
            "HF_HUB_DOWNLOAD_TIMEOUT": "1500000000",
        }
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
        server.shutdown()
    assert done.stdout.strip() == b"abc", done.stderr.decode()
