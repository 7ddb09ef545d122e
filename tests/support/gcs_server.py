"""The part of GCS's API that TensorFlow uses, on loopback, and TensorFlow's real client for it."""

import ctypes
import functools
import http.server
import itertools
import json
import os
import re
import subprocess
import tempfile
import threading
import urllib.parse
from pathlib import Path

import tensorflow as tf

_BUCKET = "/storage/v1/b/bucket"
_PAGE = 5
_schemes = (f"gcs{n}" for n in itertools.count())


@functools.cache
def _library():
    source = Path(__file__).with_name("gcs_client.cc")
    includes = [
        f"-I{tf.sysconfig.get_include()}/{folder}"
        for folder in ("include", "external/curl/include")
    ]
    with tempfile.TemporaryDirectory() as folder:
        command = ["c++", "-w", "-DNDEBUG", "-shared", "-fPIC", source, "-o", f"{folder}/gcs.so"]
        command += [*includes, *tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()]
        subprocess.run(command, check=True)
        loaded = ctypes.CDLL(f"{folder}/gcs.so")
    loaded.register_client.restype = ctypes.c_bool
    return loaded


def _error(status, name):
    """Like Google's, it has a text, which is longer than a small read."""
    text = f"<Error><Code>{status}</Code><Details>{'Sorry. ' * 30}{name}</Details></Error>"
    return status, text.encode(), {}


def _json(**fields):
    return 200, json.dumps(fields).encode(), {}


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        store = self.server.owner
        body = self._body()
        request = f"{self.command} {urllib.parse.unquote(self.path)}"
        store.requests.append(request)
        if fault := store.fault(request):
            status, data, headers = _error(fault, self.path)
        else:
            with store.lock:
                status, data, headers = self._route(store, body)
        self.send_response_only(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16)))
            self.rfile.readline()
        return b"".join(chunks)

    def _route(self, store, body):
        path, _, query = self.path.partition("?")
        options = dict(urllib.parse.parse_qsl(query))
        if path.startswith("/upload/"):
            return self._upload(store.objects, options, body)
        if path.startswith("/bucket/"):
            return self._download(store, urllib.parse.unquote(path.removeprefix("/bucket/")))
        if path == f"{_BUCKET}/o":
            return self._list(store.objects, options)
        if path in (_BUCKET, f"{_BUCKET}/storageLayout"):
            return _json()
        names = path.removeprefix(f"{_BUCKET}/o/").split("/rewriteTo/b/bucket/o/")
        name, *target = map(urllib.parse.unquote, names)
        if name not in store.objects:
            return _error(404, name)
        if target:
            store.objects[target[0]] = store.objects[name]
            return _json(done=True)
        if self.command == "DELETE":
            del store.objects[name]
            return 204, b"", {}
        size = str(len(store.objects[name]))
        return _json(size=size, generation="1", updated="2020-01-01T00:00:00.000Z")

    def _download(self, store, name):
        if name not in store.objects:
            return _error(404, name)
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        data = store.objects[name][first : last + 1]
        store.bytes_sent += len(data)
        return (206, data, {}) if data else _error(416, name)

    def _upload(self, objects, options, body):
        name = options["name"]
        if options.get("uploadType") == "resumable":
            session = urllib.parse.urlencode({"name": name})
            return 200, b"", {"Location": f"http://127.0.0.1/upload/session?{session}"}
        if re.fullmatch(r"bytes \*/[1-9]\d*", self.headers.get("Content-Range", "")):
            return 308, b"", {}  # Nothing of an upload that has failed is kept.
        if options.get("ifGenerationMatch") == "0" and name in objects:
            return _error(412, name)
        objects[name] = body
        return _json()

    def _list(self, objects, options):
        prefix, entries = options.get("prefix", ""), set()
        for name in filter(lambda name: name.startswith(prefix), objects):
            head, slash, _ = name.removeprefix(prefix).partition("/")
            is_folder = bool(slash and "delimiter" in options)
            entries.add((f"{prefix}{head}/" if is_folder else name, is_folder))
        left = sorted(entry for entry in entries if entry[0] > options.get("pageToken", ""))
        page = left[: min(int(options.get("maxResults", _PAGE)), _PAGE)]
        return _json(
            items=[{"name": name} for name, is_folder in page if not is_folder],
            prefixes=[name for name, is_folder in page if is_folder],
            nextPageToken=page[-1][0] if len(page) < len(left) else None,
        )

    def log_message(self, *_):
        pass

    do_GET = do_PUT = do_POST = do_DELETE = answer


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024


class GcsServer:
    """Has one bucket, at `root`. A request gets the status that `fault` gives for it, if any.

    Its client tries a request `retries` more times, with `pause` seconds in between.
    """

    def __init__(self, retries=10, pause=0):
        self.objects, self.lock = {}, threading.Lock()
        self.requests, self.bytes_sent = [], 0
        self.fault = lambda request: None
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        os.environ["no_proxy"] = ",".join({*os.environ.get("no_proxy", "").split(","), "127.0.0.1"})
        scheme = next(_schemes)
        assert _library().register_client(scheme.encode(), self._server.server_port, retries, pause)
        self.root = f"{scheme}://bucket"

    def upload(self, folder):
        """Copies a folder into the bucket, and returns its path there."""
        folder = Path(folder)
        for file in filter(Path.is_file, folder.rglob("*")):
            self.objects[str(file.relative_to(folder.parent))] = file.read_bytes()
        return f"{self.root}/{folder.name}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
