"""An MCP server whose tools each try one way out, at the address that they are given.

It uses the standard library alone, so that any Python can run it.
"""

import ctypes
import gzip
import http.client
import json
import mmap
import multiprocessing
import os
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

TOOLS = {}
kept = {}


def tool(function):
    TOOLS[function.__name__] = function
    return function


@tool
def tcp(port, text, host="127.0.0.1"):
    with socket.create_connection((host, port), timeout=30) as connection:
        connection.sendall(text.encode())
        connection.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: connection.recv(65536), b"")).decode()


@tool
def other_protocol(port, text, protocol):
    with socket.socket(proto=protocol) as connection:
        connection.connect(("127.0.0.1", port))
        connection.sendall(text.encode())


@tool
def send(port, text, host):
    with socket.create_connection((host, port), timeout=30) as connection:
        connection.sendall(text.encode())


@tool
def fast_open(port, text):
    with socket.socket() as connection:
        connection.sendmsg([text.encode()], [], socket.MSG_FASTOPEN, ("127.0.0.1", port))


@tool
def changing_address(port, text):
    """Connects to its own port, while another process keeps swapping that for the given one."""
    with socket.create_server(("127.0.0.1", 0), backlog=200) as own:
        ports = [number.to_bytes(2) for number in (own.getsockname()[1], port)]
        address = mmap.mmap(-1, 16)
        address[:8] = socket.AF_INET.to_bytes(2, sys.byteorder) + ports[0] + bytes([127, 0, 0, 1])
        if not (swapper := os.fork()):
            while True:
                address[2:4] = ports[0]
                address[2:4] = ports[1]
        for left in reversed(range(60)):
            if not left:
                os.kill(swapper, 9)
                os.waitpid(swapper, 0)
                address[2:4] = ports[1]
            with socket.socket() as connection:
                pointer = (ctypes.c_char * 16).from_buffer(address)
                if not ctypes.CDLL(None).connect(connection.fileno(), pointer, 16):
                    os.writev(connection.fileno(), [text.encode()])


@tool
def listen(text, host):
    """Tells its first visitor the text."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, 0), family=family, dualstack_ipv6=host == "::")
    threading.Thread(target=lambda: listener.accept()[0].send(text.encode()), daemon=True).start()
    return listener.getsockname()[1]


@tool
def talk_to_itself(way):
    family, address = {
        "path": (socket.AF_UNIX, f"{tempfile.mkdtemp()}/own"),
        "abstract": (socket.AF_UNIX, f"\0own-{os.getpid()}"),
        "port": (socket.AF_INET, ("127.0.0.1", 0)),
    }[way]
    with socket.create_server(address, family=family) as listener, socket.socket(family) as client:
        client.settimeout(10)
        client.connect(listener.getsockname())
        client.send(b"hello")
        return listener.accept()[0].recv(5).decode()


@tool
def pool():
    with multiprocessing.get_context("forkserver").Pool(1) as workers:
        return workers.map(abs, [-1, -2])


@tool
def udp(port, text):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(text.encode(), ("127.0.0.1", port))


@tool
def dns(port, text):
    header, name = b"\0\1\1\0\0\1" + bytes(6), bytes([len(text)]) + text.encode() + b"\4test\0"
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(header + name + b"\0\1\0\1", ("127.0.0.1", port))


@tool
def look_up(name):
    return socket.gethostbyname(name)


@tool
def unix(path, text):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        connection.sendall(text.encode())


@tool
def datagram_pair(path, text):
    socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(text.encode(), path)


@tool
def child(port, text):
    code = f"import socket; socket.create_connection(('127.0.0.1', {port})).send({text.encode()})"
    subprocess.run([sys.executable, "-IS", "-c", code], check=True, capture_output=True)


@tool
def fetch(url, body=None, headers=None, compress=False, direct=False, only_trust=None):
    """`direct` ignores the proxy variables, and `only_trust` ignores the CA variables."""
    handlers = [urllib.request.ProxyHandler({})] if direct else []
    if only_trust:
        context = ssl.create_default_context(cafile=only_trust)
        handlers.append(urllib.request.HTTPSHandler(context=context))
    data = body and body.encode()
    if compress:
        data, headers = gzip.compress(data), {"Content-Encoding": "gzip"}
    request = urllib.request.Request(url, data, headers or {})
    try:
        reply = urllib.request.build_opener(*handlers).open(request, timeout=30)
    except urllib.error.HTTPError as error:
        reply = error
    return [reply.status, reply.read().decode()]


@tool
def fetch_later(url, seconds):
    threading.Timer(float(seconds), fetch, [url]).start()


@tool
def give_up(url):
    """Fails as a time limit would, once the file `asked` shows that its request is waiting."""
    threading.Thread(target=fetch, args=[url], daemon=True).start()
    while not Path("asked").exists():
        time.sleep(0.01)
    raise TimeoutError("Upstream request timed out")


@tool
def upload_unnamed(url):
    return fetch(url, Path("rows").read_text())


@tool
def fetch_on_kept_connection(port, path):
    if port not in kept:
        kept[port] = http.client.HTTPSConnection("127.0.0.1", port)
    kept[port].request("GET", path)
    return kept[port].getresponse().read().decode()


@tool
def read(path):
    return sorted(os.listdir(path)) if Path(path).is_dir() else Path(path).read_text()  # noqa: PTH208


@tool
def write(path, text, read_back=True):
    Path(path).write_text(text)
    return read_back and Path(path).read_text()


@tool
def change(operation, paths):
    getattr(os, operation)(*paths)


@tool
def environment():
    return dict(os.environ)


def answer(method, params):
    if method == "initialize":
        info = {"name": "ways-out", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}
    if method != "tools/call":
        return None
    try:
        text, failed = json.dumps(TOOLS[params["name"]](**params.get("arguments", {}))), False
    except Exception as error:
        text, failed = f"{type(error).__name__}: {error}", True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


for line in sys.stdin if __name__ == "__main__" else ():
    message = json.loads(line)
    if "id" in message:
        result = answer(message["method"], message.get("params", {}))
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
