"""Answers Immich's requests for smart search on ONNX Runtime, as Immich's own service does.

A tower is loaded on first use. Only --export imports PyTorch.
"""

import argparse
import io
import json
import re
import threading
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image
from reference_immich import Floats, PicturePreparer, TextPreparer, open_clip_model

# Immich's files hold their weights. Its newer ones, which a user may choose, keep them apart, and
# ONNX Runtime then maps the table of tokens instead of reading it.
LAYOUTS = ["whole", "mapped"]


def export(name: str, folder: Path, towers: Path) -> None:
    import torch

    model = open_clip_model(name, folder)
    pixels = PicturePreparer(name, folder).pixels(Image.new("RGB", (1, 1)))
    tokens = np.array([TextPreparer(name, folder).tokens("")], np.int32)
    towers.mkdir()
    for kind, encode, example in [
        ("visual", model.encode_image, pixels),
        ("textual", model.encode_text, tokens),
    ]:
        model.forward = partial(encode, normalize=True)
        program = torch.onnx.export(model, (torch.from_numpy(example),), verbose=False)
        for layout in LAYOUTS:
            program.save(towers / f"{kind}-{layout}.onnx", external_data=layout == "mapped")


class Towers:
    def __init__(self, given: argparse.Namespace) -> None:
        self.given, self.lock = given, threading.Lock()
        self.loaded = cache(self.load)

    def load(self, kind: str) -> tuple[Any, Any]:
        """The tower's session, and what prepares its inputs."""
        given, options = self.given, onnxruntime.SessionOptions()
        options.intra_op_num_threads = given.threads
        options.add_session_config_entry("session.intra_op.allow_spinning", str(given.spins))
        path = given.towers / f"{kind}-{given.layout}.onnx"
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        preparer = PicturePreparer if kind == "visual" else TextPreparer
        return session, preparer(given.name, given.folder)

    def predict(self, parts: dict[str, bytes]) -> dict[str, Any]:
        (kind,) = json.loads(parts["entries"])["clip"]
        with self.lock:
            session, preparer = self.loaded(kind)
        reply: dict[str, Any] = {}
        if kind == "visual":
            picture = Image.open(io.BytesIO(parts["image"]))
            reply["imageWidth"], reply["imageHeight"] = picture.size
            values = preparer.pixels(picture)
        else:
            values = np.array([preparer.tokens(parts["text"].decode())], np.int32)
        vector: Floats = session.run(None, {session.get_inputs()[0].name: values})[0][0]
        return reply | {"clip": json.dumps(vector.tolist())}


def parts_of(body: bytes, content_type: str) -> dict[str, bytes]:
    boundary = content_type.partition("boundary=")[2].encode()
    parts = {}
    for part in (b"\r\n" + body).split(b"\r\n--" + boundary)[1:-1]:
        headers, _, content = part.partition(b"\r\n\r\n")
        parts[re.findall(r' name="(\w+)"', headers.decode())[0]] = content
    return parts


def serve(towers: Towers) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def log_message(self, *_: object) -> None:
            pass

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            parts = parts_of(body, self.headers["Content-Type"])
            reply = json.dumps(towers.predict(parts)).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        print(json.dumps({"status": "ready", "url": url}), flush=True)
        server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="Immich's name for the model")
    parser.add_argument("folder", type=Path, help="the files of its original repository")
    parser.add_argument("towers", type=Path, help="the folder of its exported towers")
    parser.add_argument("--export", action="store_true", help="write the towers, and do not serve")
    parser.add_argument("--layout", choices=LAYOUTS, default=LAYOUTS[0], help="of the weights")
    parser.add_argument("--threads", type=int, default=2, help="of each tower")
    parser.add_argument(
        "--spins", type=int, choices=[0, 1], default=1, help="whether idle threads do"
    )
    given = parser.parse_args()
    if given.export:
        export(given.name, given.folder, given.towers)
    else:
        serve(Towers(given))


if __name__ == "__main__":
    main()
