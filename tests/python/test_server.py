"""The server's routes, as their clients call them."""

import base64
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import openai
import openapi_spec_validator
import pytest
import safetensors.numpy
from libraries import MODEL, indexing, write_photos
from PIL import Image
from servers import Server, data_url
from support import (
    INPUTS,
    PHOTO,
    SPEECH,
    encode,
    encode_texts,
    ffmpeg,
    inspect,
    model_of,
    succeed,
    two_towers,
)

UNIT = ("--pool", "--normalize")
PICTURE = data_url(PHOTO.read_bytes())


@pytest.fixture(scope="module")
def server():
    with Server(MODEL) as running:
        yield running


def client_of(server, key="none"):
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0, http_client=http)


def vectors_in(reply):
    assert [item.index for item in reply.data] == [*range(len(reply.data))]
    return np.array([item.embedding for item in reply.data], np.float32)


def embedded(server, body, path="/v1/embeddings"):
    status, content, _ = server.ask(path, body)
    assert status == 200, content
    return np.array([item["embedding"] for item in json.loads(content)["data"]], np.float32)


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float", "dimensions": 32}])
def test_openais_client(options, server):
    client, texts = client_of(server), ["a red kite", "", 'a "cat" 🐈\n']
    (model,) = client.models.list()
    reply = client.embeddings.create(model=model.id, input=texts, **options)
    assert np.array_equal(vectors_in(reply), encode_texts(MODEL, texts, *UNIT))
    assert (reply.model, reply.usage.total_tokens) == (str(MODEL), 3 * 24)
    alone = client.embeddings.create(model="any", input=texts[0], **options)
    assert np.array_equal(vectors_in(alone), vectors_in(reply)[:1])
    with pytest.raises(openai.BadRequestError, match="send the text itself"):
        client.embeddings.create(model=model.id, input=[[5, 6]])


def test_pictures_as_each_client_sends_them(server):
    client, wanted = client_of(server), encode(MODEL, PHOTO, *UNIT)
    infinity = client.embeddings.create(
        model="m", input=[PICTURE], extra_body={"modality": "image"}
    )
    assert np.array_equal(vectors_in(infinity), wanted)
    parts = [{"type": "image_url", "image_url": {"url": PICTURE}}, {"type": "text", "text": ""}]
    vllm = client.post(
        "/embeddings",
        cast_to=openai.types.CreateEmbeddingResponse,
        body={"messages": [{"role": "user", "content": parts}], "encoding_format": "float"},
    )
    assert np.array_equal(vectors_in(vllm), wanted)
    wrapped = "data:image/jpeg;base64," + base64.encodebytes(PHOTO.read_bytes()).decode()
    text = encode_texts(MODEL, ["a cat"], *UNIT)
    mixed = embedded(server, {"input": [wrapped, "a cat"]}, "/embeddings")
    assert np.array_equal(mixed, np.concatenate([wanted, text]))
    assert np.array_equal(embedded(server, {"messages": [{"content": "a cat"}]}), text)
    literal = embedded(server, {"input": "data:;base64,AA==", "modality": "text"})
    assert np.array_equal(literal, encode_texts(MODEL, ["data:;base64,AA=="], *UNIT))


def test_a_warning_goes_to_the_client(server):
    reply = json.loads(server.ask("/v1/embeddings", {"input": ["a", "a " * 99]})[1])
    assert [warning[:32] for warning in reply["warnings"]] == ["input[1]: this model reads only "]
    assert server.errors() == ""


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not JSON"),
        (b'{"input": "caf\xe9"}', "UTF-8"),
        (b'{"input": 1e999}', "out of range"),
        (b"[" * 9999, "too deeply"),
        (b"[]", "an object"),
        ({"input": []}, "empty"),
        ({"input": ["a", None]}, "input[1]: it must be a string"),
        ({"input": "a", "messages": []}, "either"),
        ({"input": "a", "encoding_format": "hex"}, "float or base64"),
        ({"input": "a", "modality": "audio"}, "text or image"),
        ({"input": "a", "dimensions": 8}, "vectors of 32"),
        ({"input": ["a", data_url(b"junk")]}, "input[1]: this is neither a picture"),
        ({"input": ["a", data_url(PHOTO.read_bytes()[:9000])]}, "input[1]: "),
        ({"input": PICTURE[:999] + "-" + PICTURE[1000:]}, "base64"),
        ({"input": data_url(SPEECH.read_bytes())}, "this is sound"),
        ({"messages": [3]}, "content"),
        ({"messages": [{"content": [{"type": "video_url"}]}]}, "text or image_url"),
        ({"messages": [{"content": "a"}, {"content": "b"}]}, "one picture or one text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(body, cause, server):
    assert cause in server.refusal("/v1/embeddings", body)
    assert len(embedded(server, {"input": "a"})) == 1


def test_no_link_is_followed_and_no_path_opened(server):
    with socket.create_server(("127.0.0.1", 0)) as bait:
        link = "http://{}:{}/a.ts".format(*bait.getsockname())
        for place in (link, str(PHOTO), PHOTO.as_uri()):
            part = {"type": "image_url", "image_url": {"url": place}}
            for body in (
                {"input": place, "modality": "image"},
                {"messages": [{"content": [part]}]},
            ):
                assert "opens no link or path" in server.refusal("/v1/embeddings", body)
            playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{place}\n#EXT-X-ENDLIST\n"
            for body in (place, playlist, f"ffconcat version 1.0\nfile '{place}'\n"):
                assert "this is neither" in server.refusal("/v1/rows", body.encode())
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()


def test_many_clients_each_get_their_own_and_a_bad_one_fails_alone(tmp_path):
    photos = write_photos(tmp_path / "photos", 40)
    succeed(*indexing(tmp_path / "photos", "-o", tmp_path / "all.npy", "--normalize"))
    spoilt = data_url(PHOTO.read_bytes()[:9000])  # Its header is sound, so it joins a pass.
    with Server(MODEL) as server, ThreadPoolExecutor(16) as clients:

        def ask(path):
            server.refusal("/v1/embeddings", {"input": spoilt})
            return embedded(server, {"input": data_url(path.read_bytes())})[0]

        for hits in (0, 40):
            assert np.array_equal([*clients.map(ask, photos)], np.load(tmp_path / "all.npy"))
            assert server.metric("cache_hits_total") == hits
        assert server.metric("inputs_total", modality="picture") == 80
        assert server.metric("requests_total", route="/v1/embeddings", status="400") == 80
        assert server.metric("request_duration_seconds_count", route="/v1/embeddings") == 160


def rows_from(server, path, query=""):
    status, content, _ = server.ask(f"/v1/rows{query}", path.read_bytes())
    assert status == 200, content
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return safetensors.numpy.load(content), json.loads(header["__metadata__"]["layout"])


def test_rows_with_their_layout(tmp_path):
    model = two_towers(tmp_path)
    with Server(model) as server:
        for path, query, words in [
            (PHOTO, "?max_tokens=30", ["--max-tokens", 30]),
            (SPEECH, "", []),
            (
                INPUTS / "clip-224x224.mkv",
                "?fps=1.5&track=video",
                ["--fps", 1.5, "--track", "video"],
            ),
        ]:
            tensors, layout = rows_from(server, path, query)
            assert np.array_equal(tensors["rows"], encode(model, path, *words))
            assert layout["prompt"] == inspect(model, path, *words)["prompt"]
            assert tensors["positions"].shape == (layout["rows"], 3)
        tensors, layout = rows_from(server, PHOTO, "?max_tokens=30")
        across, down = layout["pieces"][0]["grid"]
        assert tensors["positions"].tolist() == [
            [0, y, x] for y in range(down) for x in range(across)
        ]
        assert layout["tower"]["positions"] == "mrope"
        assert "/v1/rows" in server.refusal("/v1/embeddings", {"input": PICTURE})
        for query, cause in [
            ("max_token=3", "no such"),
            ("max_tokens=1.5", "whole"),
            ("fps=-1", "a number"),
            ("pool=maybe", "true or false"),
            ("pool=1", "no pooled output"),
        ]:
            assert cause in server.refusal(f"/v1/rows?{query}", PHOTO.read_bytes())
        form = {"Content-Type": "multipart/form-data; boundary=x"}
        assert "--data-binary" in server.refusal("/v1/rows", b"--x", 415, headers=form)


def test_a_screenshot_whose_clock_changed_costs_two_pieces(tmp_path):
    model, screen = model_of("idefics3"), Image.open(PHOTO).convert("RGB")
    with Server(model) as server:
        for minute in range(2):
            screen.paste((0, 0, 200 * minute), (0, 0, 20, 10))
            screen.save(path := tmp_path / "screen.png")
            assert np.array_equal(rows_from(server, path)[0]["rows"], encode(model, path))
        pieces = len(inspect(model, path)["pieces"])
        assert server.metric("cached_pieces_total") == pieces - 2 > 0


def test_damage_that_shows_only_in_decoding_is_told_too(server, tmp_path):
    clip = ffmpeg("-i", INPUTS / "clip-224x224.mkv", "-c:v", "mpeg4", tmp_path / "clip.mp4")
    assert rows_from(server, clip)[1]["warnings"] == []
    data = clip.read_bytes()
    start = data.index(b"mdat") + 400
    clip.write_bytes(data[:start] + bytes(100) + data[start + 100 :])
    hits = server.metric("cache_hits_total")
    for _ in range(2):
        (warning,) = rows_from(server, clip)[1]["warnings"]
        assert warning.startswith("the body: ") and "patch" in warning
    assert server.metric("cache_hits_total") == hits + 1


def test_a_pictures_number_in_its_prompt():
    with Server(model_of("minicpm-v")) as server:
        layout = rows_from(server, PHOTO, "?number=2")[1]
        assert layout["prompt"][0]["text"].startswith("<image_id>2<")


def test_the_description_is_valid_and_true(server):
    description = json.loads(server.ask("/openapi.json")[1])
    openapi_spec_validator.validate(description)

    def validate(value, name):
        jsonschema.validate(value, description | {"$ref": f"#/components/schemas/{name}"})

    for path, operations in description["paths"].items():
        ((method, operation),) = operations.items()
        status = server.ask(path, method=method.upper())[0]
        assert str(status) in operation["responses"]
        assert server.ask(path, method="PUT")[2]["Allow"] == method.upper()
    for encoding in ("float", "base64"):
        request = {"input": ["a", PICTURE], "encoding_format": encoding}
        validate(request, "EmbeddingRequest")
        validate(json.loads(server.ask("/v1/embeddings", request)[1]), "Embeddings")
    validate(json.loads(server.ask("/v1/models")[1]), "Models")
    validate(json.loads(server.ask("/none")[1]), "Error")
    usual = {"boolean": "false", "integer": 0, "number": 0, "string": "white"}
    parameters = description["paths"]["/v1/rows"]["post"]["parameters"]
    schemas = {one["name"]: one["schema"] for one in parameters}
    values = {
        name: schema["enum"][0] if "enum" in schema else usual[schema["type"]]
        for name, schema in schemas.items()
    }
    query = "&".join(f"{name}={value}" for name, value in (values | {"pages": 1}).items())
    assert np.array_equal(rows_from(server, PHOTO, f"?{query}")[0]["rows"], encode(MODEL, PHOTO))


def test_the_key():
    with Server(MODEL, env={"PERCEPTA_API_KEY": "secret"}) as server:
        assert client_of(server, "secret").embeddings.create(model="m", input="a").data
        for wrong in ("secre", "secreT", "secrets"):
            with pytest.raises(openai.AuthenticationError):
                client_of(server, wrong).models.list()
        for path in ("/v1/rows", "/rows", "/embeddings"):
            assert "Bearer" in server.refusal(path, PHOTO.read_bytes(), 401)
        assert server.ask("/health")[0] == 200
