"""What the links note in the record: each request to the backend, and each connection to NATS."""

import re
import time

import httptools

from tests.soak.links import Tap
from tests.soak.record import API, NatsConnection, Request

LOST_PLANS = 0.03
LOST_CONFIRMS = 0.04
LOST_CANCELS = 0.12
"""The shares of the backend's replies that never arrive. A gateway that resends would do it then."""


class BackendTap(Tap):
    """Notes each request under the account of its token. The methods `on_...` are called by the two parsers."""

    def __init__(self, sender, accounts_by_token, random):
        self._sender = sender
        self._accounts = accounts_by_token
        self._random = random
        self._requests = httptools.HttpRequestParser(_RequestHeads(self._begin))
        self._replies = httptools.HttpResponseParser(self)
        self._open = None
        self._is_closed = False
        self._loses_reply = False

    def from_client(self, data):
        self._requests.feed_data(data)

    def from_server(self, data):
        self._replies.feed_data(data)
        if self._loses_reply:
            raise ConnectionResetError

    def closed(self, *, by_client):
        if self._open and not self._is_closed:
            self._open.was_dropped = not by_client
        self._is_closed = True

    def _begin(self, url, token):
        path = url.partition("?")[0].removeprefix(API)
        method = self._requests.get_method().decode()
        self._open = Request(self._sender, method, path, time.time(), was_dropped=self._is_closed)
        self._loses_reply = self._random.random() < _share_lost(method, path)
        if token in self._accounts:
            self._accounts[token].requests.append(self._open)

    def on_body(self, body):
        if self._open and self._open.method != "GET":
            self._open.reply += body.decode()

    def on_message_complete(self):
        if self._open:
            self._open.status = self._replies.get_status_code()
            self._open.answered_at = time.time()
            self._open = None


def _share_lost(method, path):
    if method == "POST":
        return LOST_CONFIRMS if path.endswith("/confirm") else LOST_PLANS
    return LOST_CANCELS if method == "DELETE" else 0


class _RequestHeads:
    def __init__(self, begin):
        self._begin = begin

    def on_message_begin(self):
        self._url = ""
        self._token = ""

    def on_url(self, url):
        self._url += url.decode()

    def on_header(self, name, value):
        if name.lower() == b"authorization":
            self._token = value.decode().removeprefix("Bearer ")

    def on_headers_complete(self):
        self._begin(self._url, self._token)


class NatsTap(Tap):
    """Notes which node a process uses, and searches all that it sends for the secrets."""

    def __init__(self, sender, node, record):
        self._record = record
        self._secrets = re.compile("|".join(map(re.escape, record.secrets)).encode())
        self._longest = max(map(len, record.secrets))
        self._tail = b""
        self._connection = NatsConnection(sender, node, time.time(), time.time())

    def from_client(self, data):
        if not self._tail:
            self._record.nats_connections.append(self._connection)
        self._connection.ended = time.time()
        data = self._tail + data  # a secret may come in two pieces
        self._tail = data[-self._longest :]
        if self._secrets.search(data):
            self._connection.has_leaked = True
