"""Runs the official MCP conformance suite against a throwaway console. It needs Node 22.

The suite sends no key, so a relay adds one and changes nothing else. The skills here are the tools that it asks for.
"""

import argparse
import http.client
import re
import shlex
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.bench.scratch_server import ECHO, scratch_server

ADDRESS = {"type": "object", "properties": {"street": {"type": "string"}, "city": {"type": "string"}}}
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": ADDRESS},
    "properties": {"name": {"type": "string"}, "address": {"$ref": "#/$defs/address"}},
    "additionalProperties": False,
}
MEDIA = """
import io, struct, time, wave, zlib
from skillapp.sdk import File, progress

def red_pixel():
    header = struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0)
    parts = [b"IHDR" + header, b"IDAT" + zlib.compress(b"\\0\\xff\\0\\0"), b"IEND"]
    chunks = (struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part)) for part in parts)
    return b"\\x89PNG\\r\\n\\x1a\\n" + b"".join(chunks)

def silence():
    with wave.open(held := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))
    return File(held, "silence.wav")

def count():
    for done in (0, 50, 100):
        progress(done, 100)
        time.sleep(0.05)
    return "Counted."

def run(params):
    return """
SKILLS = {
    "test_image_content": (MEDIA + "red_pixel()", {}),
    "test_audio_content": (MEDIA + "silence()", {}),
    "test_embedded_resource": (MEDIA + "File(b'An embedded text.', 'note.txt')", {}),
    "test_multiple_content_types": (MEDIA + "['A chart and its data.', red_pixel(), File(b'[1]', 'data.json')]", {}),
    "test_tool_with_progress": (MEDIA + "count()", {}),
    "test_simple_text": ("def run(params):\n    return 'This is a simple text response for testing.'\n", {}),
    "test_error_handling": ("def run(params):\n    return {'success': False, 'message': 'It fails on purpose.'}\n", {}),
    "json_schema_2020_12_tool": (ECHO, {"parameters": SCHEMA}),
}
APPLICABLE = {
    "server-initialize",
    "ping",
    "tools-list",
    "tools-call-simple-text",
    "tools-call-error",
    "tools-call-image",
    "tools-call-audio",
    "tools-call-embedded-resource",
    "tools-call-mixed-content",
    "tools-call-with-progress",
    "server-sse-multiple-streams",
    "json-schema-2020-12",
    "resources-list",
    "dns-rebinding-protection",
}


@contextmanager
def relay(port, key):
    class Relay(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as console:
                console.request(self.command, self.path, body, {**self.headers, "Authorization": f"Bearer {key}"})
                reply = console.getresponse()
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    if name != "transfer-encoding":  # The relay ends a stream by closing its connection.
                        self.send_header(name, value)
                self.end_headers()
                with suppress(OSError, http.client.IncompleteRead):  # The suite hangs up on its streams.
                    while piece := reply.read1():
                        self.wfile.write(piece)

        do_GET = do_POST = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", default="npx -y @modelcontextprotocol/conformance@0.1.16")
    parser.add_argument("--output", help="a folder for each check's details")
    options = parser.parse_args()
    with scratch_server(SKILLS) as (port, key, _), relay(port, key) as url:
        command = [*shlex.split(options.command), "server", "--url", url, "--suite", "all"]
        printed = subprocess.run(
            command + ["-o", options.output] * bool(options.output), stdout=subprocess.PIPE, text=True
        ).stdout
    results = re.findall(r"\b([a-z][a-z\d-]+): (\d+) passed, (\d+) failed", printed)
    for name, passed, failed in results:
        print(f"{'applies' if name in APPLICABLE else '':<8} {name}: {passed} passed, {failed} failed")
    good = {name for name, passed, failed in results if int(passed) and not int(failed)}
    print(f"{len(good & APPLICABLE)} of the {len(APPLICABLE)} scenarios that apply pass.")
    raise SystemExit(not good >= APPLICABLE)


if __name__ == "__main__":
    main()
