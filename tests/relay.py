"""An HTTP relay on loopback, which can cut its link at a chosen request."""

import contextlib
import http.client
import http.server
import threading


class _Handler(http.server.BaseHTTPRequestHandler):
    def relay(self):
        relay, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with relay.lock:
            relay.requests.append((self.command, self.path, dict(self.headers)))
            past_the_cut = len(relay.requests) - 1 - relay.cut_at
        if past_the_cut > 0 or (past_the_cut == 0 and not relay.lands):
            return
        if refusal := relay.refuses(self.headers):
            data = f"<Error><Code>{refusal[1]}</Code></Error>".encode()
            self.send_response_only(refusal[0])
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(data)
            return
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", relay.target_port)) as store:
            headers = {name: value for name, value in self.headers.items() if name.lower() != "expect"}
            store.request(self.command, self.path, body, headers)
            reply = store.getresponse()
            data = reply.read()
        if past_the_cut < 0:
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(data)

    def parse_request(self):
        is_parsed = super().parse_request()
        self.close_connection = True
        return is_parsed

    protocol_version = "HTTP/1.1"
    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay


class Relay(http.server.ThreadingHTTPServer):
    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target_port, self.lock = target_port, threading.Lock()
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.refuses = lambda headers: None  # or a status and an error code, in place of the store's answer
        self.cut(None)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def cut(self, at, lands=False):
        """From request number `at` on, nothing is answered. With `lands`, that one still reaches the store."""
        self.requests, self.cut_at, self.lands = [], float("inf") if at is None else at, lands

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
