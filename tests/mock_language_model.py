"""An OpenAI-compatible chat server on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def create_completion(content, finish_reason="stop", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return {"id": "1", "object": "chat.completion", "created": 0, "model": "mock", "choices": [choice]}


class MockServer(ThreadingHTTPServer):
    """Sends the (status, body) pairs in `responses`, and then replies from `probabilities`. A None is never sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.probabilities, self.randomized, self.reason = {}, 0.05, "known from the subject"
        self.responses, self.requests, self.stopping = [], [], threading.Event()

    def create_response(self, request):
        self.requests.append(request)
        if self.responses:
            return self.responses.pop(0)
        columns = {
            key: {"reason": self.reason, "percent_post_treatment": round(100 * self.probabilities.get(key, 0.03))}
            for key in json.loads(request["messages"][-1]["content"])["columns"]
        }
        reply = {"percent_randomized": round(100 * self.randomized), "columns": columns}
        return 200, create_completion(json.dumps(reply))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        response = self.server.create_response(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if response is None:
            self.server.stopping.wait()
            return
        status, body = response
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if isinstance(body, str) else "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


@contextmanager
def run_mock_server():
    with MockServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
