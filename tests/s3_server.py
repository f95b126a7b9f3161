"""moto's S3 on the loopback address, with short pages and connections that can be made to drop."""

import json
import logging
import socket
import threading
from contextlib import contextmanager

KEY, SECRET = "dummy-access-key", "dummy-secret-key"


class Server:
    """`requests` lists each one's method, path and range. `drops` counts down, by method."""

    def __init__(self):
        from moto.moto_server.werkzeug_app import create_backend_app

        self._moto, self._lock = create_backend_app("s3"), threading.Lock()
        self.requests, self.drops = [], {}

    def __call__(self, request, respond):
        method = request["REQUEST_METHOD"]
        with self._lock:
            self.requests.append((method, request["PATH_INFO"], request.get("HTTP_RANGE")))
            is_dropped = self.drops.get(method, 0) > 0
            self.drops[method] = self.drops.get(method, 0) - is_dropped
        if "list-type" in request["QUERY_STRING"] and "max-keys" not in request["QUERY_STRING"]:
            request["QUERY_STRING"] += "&max-keys=3"
        if not is_dropped:
            yield from self._moto(request, respond)
            return
        if method == "GET":
            body = b"".join(self._moto(request, respond))
            yield body[: len(body) // 2]
        request["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        raise ConnectionResetError


@contextmanager
def running(patch):
    """Credentials and the endpoint are explicit, here and in child processes: none is sought."""
    import fsspec
    import s3fs
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    listener = make_server("127.0.0.1", 0, server := Server(), threaded=True)
    server.url = f"http://127.0.0.1:{listener.server_port}"
    options = {"key": KEY, "secret": SECRET, "endpoint_url": server.url}
    options["config_kwargs"] = {"retries": {"max_attempts": 0}, "proxies": {}}
    environment = {
        **{"FSSPEC_S3": json.dumps(options), "AWS_ENDPOINT_URL": server.url},
        **{"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET},
        **{"AWS_CONFIG_FILE": "/dev/null", "AWS_SHARED_CREDENTIALS_FILE": "/dev/null"},
        **{"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"},
        "no_proxy": "127.0.0.1",
    }
    for name, value in environment.items():
        patch.setenv(name, value)
    patch.delenv("AWS_PROFILE", raising=False)
    patch.setitem(fsspec.config.conf, "s3", options)
    patch.setattr(s3fs.S3FileSystem, "retries", 2)
    threading.Thread(target=listener.serve_forever, args=[0.05], daemon=True).start()
    server.files = s3fs.S3FileSystem(**options, use_listings_cache=False)
    try:
        yield server
    finally:
        listener.shutdown()
