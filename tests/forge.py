"""A git host on loopback that wants a password. It speaks git's plain HTTP protocol, and enough of Git LFS."""

import base64
import json
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote


@contextmanager
def forge(folder, password):
    """Yields the address of `folder`, with the credentials in it."""
    authorization = "Basic " + base64.b64encode(f"me:{password}".encode()).decode()

    class Handler(SimpleHTTPRequestHandler):
        def parse_request(self):
            if not super().parse_request():
                return False
            if self.headers["Authorization"] != authorization:
                self.reply(401, b"", {"WWW-Authenticate": 'Basic realm="forge"'})
            return self.headers["Authorization"] == authorization

        def do_POST(self):
            objects = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["objects"]
            for each in objects:
                oid, root = each["oid"], self.path.partition("/info/lfs")[0]
                path = f"{root}/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}"
                if Path(self.translate_path(path)).exists():
                    each["actions"] = {"download": {"href": f"http://{self.headers['Host']}{path}"}}
                else:
                    each["error"] = {"code": 404, "message": "no such object"}
            self.reply(200, json.dumps({"objects": objects}).encode(), {"Content-Type": "application/vnd.git-lfs+json"})

        def reply(self, status, body, headers):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://me:{quote(password, safe='')}@127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
