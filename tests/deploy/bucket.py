"""An S3 bucket on loopback: `rclone serve s3` over a folder, and ways to make it fail."""

import shutil
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .tools import daemon, free_ports, listens

SOURCE = ":s3:bucket/models"


class Bucket:
    def __init__(self, root):
        self.root = root
        self.folder = root / "bucket/models"
        self.folder.mkdir(parents=True)
        (self.port,) = free_ports(1)
        self.key, self.password = "first-key", "first-password"
        self._running = ExitStack()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        flags = [f"--addr=127.0.0.1:{self.port}", f"--auth-key={self.key},{self.password}"]
        command = ["rclone", "serve", "s3", *flags, "--dir-cache-time=0", self.root]
        self._running.enter_context(daemon(*command)).wait_until(lambda: listens(self.port))

    def stop(self):
        self._running.close()

    def variables(self):
        """rclone's, for the credentials in force."""
        return {
            "RCLONE_S3_PROVIDER": "Other",
            "RCLONE_S3_ENDPOINT": f"http://127.0.0.1:{self.port}",
            "RCLONE_S3_ACCESS_KEY_ID": self.key,
            "RCLONE_S3_SECRET_ACCESS_KEY": self.password,
        }

    def secret(self, **more):
        return {name: value.encode() for name, value in (self.variables() | more).items()}

    def put(self, repository, *paths):
        """Each object appears whole, as in S3, and has its file's time."""
        for path in paths:
            shutil.copy2(repository / path, self.root / "incoming")
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / "incoming").replace(self.folder / path)

    def delete(self, pattern):
        paths = [path for path in self.folder.glob(pattern) if path.is_file()]
        assert paths
        for path in paths:
            path.unlink()

    @contextmanager
    def down(self):
        self.stop()
        yield
        self.start()

    @contextmanager
    def answering(self, reply):
        """In the bucket's place, reply(url) gives each request's status and Latin-1 body."""

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, text = reply(self.path)
                self.send_response(status)
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(text.encode("latin-1"))

            def do_HEAD(self):
                self.do_GET()

            def log_message(self, *_):
                pass

        with self.down(), ThreadingHTTPServer(("127.0.0.1", self.port), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.05,)).start()
            try:
                yield
            finally:
                server.shutdown()


def error(status, code, message="No."):
    return status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"


def listing(sizes, folder=None, truncated=False):
    """Of `sizes`, which maps keys to sizes: all, or one folder's. Cut, it goes on at "page2"."""
    stamp = f"<LastModified>2020-01-01T00:00:00Z</LastModified><ETag>{'0' * 32}</ETag>"
    objects = ""
    for key in (key for key in sizes if key.startswith(folder or "")):
        name, slash, _ = key.removeprefix(folder or "").partition("/")
        if folder and slash:
            objects += f"<CommonPrefixes><Prefix>{folder}{name}/</Prefix></CommonPrefixes>"
        else:
            objects += f"<Contents><Key>{key}</Key><Size>{sizes[key]}</Size>{stamp}</Contents>"
    more = "<IsTruncated>true</IsTruncated><NextMarker>page2</NextMarker>"
    more += "<NextContinuationToken>page2</NextContinuationToken>"
    return 200, f"<ListBucketResult>{more if truncated else ''}{objects}</ListBucketResult>"
