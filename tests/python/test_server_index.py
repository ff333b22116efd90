"""The server's routes for an index: searching it, and showing its files."""

import io
import json
import os
import shutil
from urllib.parse import unquote_to_bytes

import jsonschema
import numpy as np
import pytest
from documents import COLOURED_PAGES, write_pdf
from libraries import MODEL, clip_of, hits_of, indexing, write_photos
from PIL import Image
from servers import Server, data_url
from support import PHOTO, refusal, succeed, with_text

PRIVATE_ROUTES = ["/v1/index", "/v1/duplicates", "/index"]
FILE_ROUTES = ["/files/thumbnail", "/files/preview", "/files/original"]


def make_index(root):
    photos = write_photos(root / "files", 6)
    (root / "files/trip").mkdir()
    shutil.copy(photos[0], root / "files/trip/copy.png")
    write_pdf(root / "files/trip/letter.pdf", COLOURED_PAGES)
    clip_of(photos[1:4], root / "files/clip.mkv")
    succeed(*indexing(root / "files", "-o", root / "all.npy", "--fps", 1))
    return root / "all.npy"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return make_index(tmp_path_factory.mktemp("library"))


@pytest.fixture(scope="module")
def server(index):
    with Server(None, "--index", index) as running:
        yield running


def answer(server, path, body=None, **options):
    status, content, _ = server.ask(path, body, **options)
    assert status == 200, content
    return json.loads(content)


def search(server, **body):
    return answer(server, "/v1/search", body)["data"]


def without_ids(value):
    if isinstance(value, list):
        return [*map(without_ids, value)]
    if isinstance(value, dict):
        return {key: without_ids(item) for key, item in value.items() if key != "id"}
    return value


def test_a_query_is_the_commands(server, index):
    photo = index.parent / "files/0004.png"
    picture = data_url(photo.read_bytes())
    for body, words in [
        ({"input": "a cat", "k": 3}, ["a cat", "-k", 3]),
        ({"input": picture}, ["--like", photo]),
        ({"input": "a cat", "like": picture}, ["a cat", "--like", photo]),
        ({"like": picture, "not": "a dog"}, ["--like", photo, "--not", "a dog"]),
        ({"input": "a", "not": ["b", "c"]}, ["a", "--not", "b", "--not", "c"]),
        ({"input": "a", "under": "trip"}, ["a", "--under", "trip"]),
        ({"input": "a", "kind": "video", "since": "2000"}, ["a", "--kind", "video"]),
    ]:
        assert without_ids(search(server, **body)) == hits_of(index, *words) != []
    assert search(server, input="a", until="2000") == []
    hits = search(server, like=picture)
    assert [hit["id"] for hit in search(server, like=hits[0]["id"])] == [hit["id"] for hit in hits]


def test_a_bad_query_is_refused_by_its_field(server, index):
    document = data_url((index.parent / "files/trip/letter.pdf").read_bytes())
    for fields, cause in [
        ({"k": 0}, "k: "),
        ({"input": ["a", "b"]}, "one text"),
        ({"input": None}, "input or like"),
        ({"like": str(PHOTO)}, "like: "),
        ({"like": document}, "each of its pages"),
        ({"not": 3}, "not: "),
        ({"not": {"a": "b"}}, "not: "),
        ({"not": ["a"] * 17}, "at most 16"),
        ({"under": "nowhere"}, "no file in that folder"),
        ({"under": "trip\0"}, "under: "),
        ({"kind": "photo"}, "kind"),
        ({"since": "yesterday"}, "since"),
        ({"folder": "trip"}, "no such field"),
    ]:
        assert cause in server.refusal("/v1/search", {"input": "a"} | fields)


def test_the_replies_are_as_described(server, index):
    description = answer(server, "/openapi.json")
    body = {"input": "a cat", "not": ["a dog"], "k": 20}
    summary, groups = answer(server, "/v1/index"), answer(server, "/v1/duplicates")
    replies = {
        "Query": body,
        "Hits": answer(server, "/v1/search", body),
        "Index": summary,
        "Duplicates": groups,
    }
    for name, reply in replies.items():
        jsonschema.validate(reply, description | {"$ref": f"#/components/schemas/{name}"})
    assert summary["kinds"] == {"picture": 7, "video": 1, "document": 1}
    assert summary["folders"] == [str(index.parent / "files/trip")]
    wanted = succeed("duplicates", index, "--json").splitlines()
    assert without_ids(groups["data"]) == [*map(json.loads, wanted)] != []


def test_a_preview_shows_the_page_that_was_found(server):
    (hit,) = search(server, input="a", kind="document")
    for route, side in (("thumbnail", 400), ("preview", 1600)):
        status, content, headers = server.ask(f"/files/{route}?id={hit['id']}")
        image = Image.open(io.BytesIO(content))
        assert (status, headers["Content-Type"], image.height) == (200, "image/jpeg", side)
        assert np.asarray(image).mean((0, 1)).argmax() == hit["page"] - 1


def test_a_file_is_sent_whole_or_in_ranges(server, index):
    (hit,) = search(server, input="a", kind="video")
    path, whole = f"/files/original?id={hit['id']}", (index.parent / "files/clip.mkv").read_bytes()
    assert server.ask(path)[:2] == (200, whole)
    assert server.ask(path, method="HEAD")[2]["Content-Length"] == str(len(whole))
    for asked, part in [
        ("10-19", whole[10:20]),
        ("10-", whole[10:]),
        ("-7", whole[-7:]),
        ("5-999999999", whole[5:]),
        ("-999999999", whole),
    ]:
        status, content, headers = server.ask(path, headers={"Range": f"bytes={asked}"})
        assert (status, content) == (206, part) and headers["Content-Range"].endswith(
            f"/{len(whole)}"
        )
    assert server.ask(path, headers={"Range": f"bytes={len(whole)}-"})[0] == 416
    for odd in ("bytes=0-1,5-6", "lines=1-2", "bytes=-", f"bytes={'9' * 30}-"):
        assert server.ask(path, headers={"Range": odd})[:2] == (200, whole)


def test_only_the_id_of_a_result_gives_a_file(server):
    hit = search(server, input="a", kind="picture")[0]
    row, signature = hit["id"].split("-")
    forged = [
        row,
        f"{int(row) + 1}-{signature}",
        f"-1-{signature}",
        hit["id"][:-1],
        hit["input"],
        "",
    ]
    for route in FILE_ROUTES:
        for query in [f"id={one}" for one in forged] + [f"path={hit['input']}", ""]:
            assert "search again" in server.refusal(f"{route}?{query}", status=404)


def test_other_sites_get_nothing(server):
    hit = search(server, input="a")[0]
    paths = [*PRIVATE_ROUTES, *(f"{route}?id={hit['id']}" for route in FILE_ROUTES)]
    for headers in (
        {"Origin": "http://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "example.org", "Origin": "http://example.org"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        for path, body in [("/v1/search", {"input": "a"}), *((path, None) for path in paths)]:
            assert "--allow-" in server.refusal(path, body, 403, headers=headers)
    own = {"Origin": server.url, "Sec-Fetch-Site": "same-origin"}
    assert answer(server, "/v1/search", {"input": "a"}, headers=own)["data"]


def test_with_a_key_only_its_holder_gets_ids(index, server):
    with Server(None, "--index", index, "--api-key", "secret") as locked:
        for path in PRIVATE_ROUTES:
            assert "Bearer" in locked.refusal(path, status=401)
        key = {"Authorization": "Bearer secret"}
        hit = answer(locked, "/v1/search", {"input": "a"}, headers=key)["data"][0]
        assert locked.ask(f"/files/thumbnail?id={hit['id']}")[0] == 200
        of_another_server = search(server, input="a")[0]["id"]
        assert locked.ask(f"/files/thumbnail?id={of_another_server}")[0] == 404


def test_a_name_stays_text_and_a_file_is_never_a_page(tmp_path):
    name = b'a"\r\nSet-Cookie: b=c; \xff.html'
    shutil.copy(PHOTO, tmp_path / os.fsdecode(name))
    succeed(*indexing(tmp_path, "-o", tmp_path / "all.npy"))
    with Server(None, "--index", tmp_path / "all.npy") as server:
        headers = server.ask(f"/files/original?id={search(server, input='a')[0]['id']}")[2]
    kind, _, given = headers["Content-Disposition"].partition("; filename*=UTF-8''")
    assert (kind, unquote_to_bytes(given)) == ("attachment", name) and "Set-Cookie" not in headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_the_server_follows_the_index_and_no_id_leads_to_another_file(tmp_path):
    index = make_index(tmp_path)
    with Server(None, "--index", index) as server:
        version, hits = answer(server, "/v1/index")["version"], search(server, input="a", k=99)
        assert answer(server, "/v1/index")["version"] == version
        contents = {hit["id"]: server.ask(f"/files/original?id={hit['id']}")[1] for hit in hits}
        (tmp_path / "files/0002.png").unlink()
        os.mkfifo(tmp_path / "files/0002.png")
        shutil.copy(PHOTO, tmp_path / "files/0004.png")
        for hit in hits:
            is_current = not hit["input"].endswith(("0002.png", "0004.png"))
            for route in FILE_ROUTES:
                assert server.ask(f"{route}?id={hit['id']}")[0] == (200 if is_current else 404)
        (tmp_path / "files/0002.png").unlink()
        succeed(*indexing(tmp_path / "files", "-o", index, "--fps", 1))
        assert answer(server, "/v1/index")["version"] != version
        assert search(server, input=data_url(PHOTO.read_bytes()))[0]["input"].endswith("0004.png")
        for old, content in contents.items():
            status, now, _ = server.ask(f"/files/original?id={old}")
            assert status == 404 or now == content


def test_a_server_that_could_leak_or_mislead_does_not_start(index):
    serve = ["serve", "--index", index, "--port", 0]
    assert "--api-key" in refusal(*serve, "--host", "0.0.0.0", status=2)
    assert "another model" in refusal(*serve, "-m", with_text("clip"))


def test_without_an_index_there_is_no_page():
    with Server(MODEL) as server:
        for path in ("/", *PRIVATE_ROUTES, *FILE_ROUTES):
            assert "--index" in server.refusal(path, status=404)
