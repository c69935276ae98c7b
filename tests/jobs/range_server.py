"""Serves one file by ranges, with tokens that expire: range_server.py FILE. In a process of its own, as GDAL
holds the interpreter lock during some requests."""

import http.server
import re
import sys
from pathlib import Path

DATA = Path(sys.argv[1]).read_bytes()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        start, stop = (int(asked[1]), min(int(asked[2]) + 1, len(DATA))) if asked else (0, len(DATA))
        if "SECRET-short" in self.path and start > 0.7 * len(DATA):
            return self.send_error(403)
        self.send_response(206 if asked else 200)
        self.send_header("ETag", "new" if "SECRET-replaced" in self.path else "old")
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{len(DATA)}")
        self.send_header("Content-Length", str(stop - start))
        self.end_headers()
        return self.command == "GET" and self.wfile.write(DATA[start:stop])

    do_HEAD = do_GET


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
