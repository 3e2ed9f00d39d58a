"""Plain HTTP calls to a server, and sockets for those that no client would make."""

import json
import socket
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from typing import NamedTuple

INFER = "/v2/models/small/infer"


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        def refuse(word):
            raise ValueError(f"{word} is not JSON")

        return json.loads(self.body, parse_constant=refuse)


def inference(data, datatype="INT64", shape=(1,)):
    """`data` is JSON's text, for the input X."""
    tensor = f'"name": "X", "datatype": "{datatype}", "shape": {list(shape)}, "data": {data}'
    return f'{{"inputs": [{{{tensor}}}]}}'.encode()


def connect(server, context=None):
    address = server.local.http_address
    if context:
        return HTTPSConnection(address, timeout=60, context=context)
    return HTTPConnection(address, timeout=60)


def ask(connection, path, body=None, headers=None):
    """With a body it is a POST."""
    connection.request("GET" if body is None else "POST", path, body, headers or {})
    response = connection.getresponse()
    return Reply(response.status, dict(response.getheaders()), response.read())


def call(server, path, body=None, headers=None, context=None):
    with closing(connect(server, context)) as connection:
        return ask(connection, path, body, headers)


def open_socket(server, sent=b""):
    host, port = server.local.http_address.rsplit(":", 1)
    opened = socket.create_connection((host, int(port)), timeout=60)
    opened.sendall(sent)
    return opened


def head_of(length, more=""):
    return f"POST {INFER} HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n{more}\r\n".encode()


def read_to_the_end(opened):
    with opened, opened.makefile("rb") as stream:
        return stream.read()
