"""Writes the first inputs of the tokenizers' or the server's fuzzer: seeds.py NAME FOLDER."""

import base64
import gzip
import json
import sys
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures"
PICTURE = (FIXTURES / "inputs/small.png").read_bytes()
BARE = base64.b64encode(PICTURE).decode()
URL = "data:image/png;base64," + BARE


def tokenizer_seeds():
    texts = ["A red kite's <unk> &amp; “ﬁsh” 12 ｶﾞ 🪁</s>", "a|! |b", "a|鿐|b", "e|\u0301\u0316| b"]
    for choice in range(15):
        yield from (bytes([choice, 99]) + text.encode() for text in texts)
    for choice, folder in [
        (0, "text/clip/hf"),
        (2, "text/siglip2/hf"),
        (3, "vectors/open-clip-siglip/model"),
    ]:
        compact = json.dumps(json.loads((FIXTURES / folder / "tokenizer.json").read_bytes()))
        yield bytes([choice, 0]) + texts[0].encode() + b"\0" + compact.encode()


def request(line, body=b"", *headers):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return (
        "\r\n".join([f"{line} HTTP/1.1", "Host: localhost:80", *headers, "", ""]).encode() + content
    )


def prediction(kind, name, value):
    entries = json.dumps({"clip": {kind: {"modelName": "a/ViT-B-32__openai", "options": {}}}})
    head = '--b\r\nContent-Disposition: form-data; name="{}"\r\n\r\n'
    body = f"{head.format('entries')}{entries}\r\n{head.format(name)}".encode() + value
    return request(
        "POST /predict", body + b"\r\n--b--\r\n", "Content-Type: multipart/form-data; boundary=b"
    )


def request_seeds():
    parts = [{"type": "image_url", "image_url": {"url": URL}}, {"type": "text", "text": ""}]
    numbers = {"encoding_format": "base64", "embed_dtype": "float16", "endianness": "big"}
    tokenizing = {"truncate_prompt_tokens": -1, "add_special_tokens": True, "prompt_name": "query"}
    for body in (
        {"input": ["a kite", URL], "model": "m", "dimensions": 32, "normalize": False},
        {"input": [{"text": "a"}, {"image": BARE}]} | numbers,
        {"input": "https://example.org/a.jpg", "modality": "text"} | tokenizing,
        {"input": ["C:\\a b.png", f"name: a  {BARE[:99]}", [1, 2.5]]},
        {"messages": [{"role": "user", "content": parts}]},
    ):
        yield request("POST /v1/embeddings", body)
    yield request(
        "POST /embeddings", gzip.compress(b'{"input": "a"}', mtime=0), "Content-Encoding: gzip"
    )
    yield request("POST /v1/rows?pool=true&background=ff0000&pages=1-&number=1&fps=0", PICTURE)
    filters = {"under": "inputs", "kind": "picture", "since": "2020-01", "until": "2999", "k": 3}
    yield request("POST /v1/search", {"input": "a", "like": URL, "not": ["b"]} | filters)
    yield request("POST /v1/search", {"like": "0-0123456789abcdef"})
    for path in ("/", "/v1/models/hf", "/v1/index", "/v1/duplicates", "/metrics", "/ping"):
        yield request(f"GET {path}", b"", "Origin: http://localhost:80", "Sec-Fetch-Site: none")
    yield request("GET /files/original?id=0-0123456789abcdef", b"", "Range: bytes=1-9")
    asking = ("Access-Control-Request-Method: POST", "Access-Control-Request-Headers: a,b")
    yield request("OPTIONS /v1/rows", b"", "Origin: https://example.org", *asking)
    yield prediction("visual", "image", PICTURE)
    yield prediction("textual", "text", b"a kite")
    yield request(
        "POST /predict",
        b"entries=%7B%7D&text=a+b",
        "Content-Type: application/x-www-form-urlencoded",
    )


if __name__ == "__main__":
    seeds = {"tokenizer": tokenizer_seeds, "request": request_seeds}[sys.argv[1]]
    for number, seed in enumerate(seeds()):
        Path(sys.argv[2], f"seed-{number}").write_bytes(seed)
