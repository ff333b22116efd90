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
    VECTORS,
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
BARE = PICTURE.partition(",")[2]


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
    assert (reply.model, reply.usage.total_tokens) == (MODEL.name, 3 * 24)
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


@pytest.mark.parametrize(
    "form",
    [
        BARE,
        BARE.rstrip("=") + "\n",
        base64.urlsafe_b64encode(PHOTO.read_bytes()).decode(),
        base64.encodebytes(PHOTO.read_bytes()).decode().replace("\n", " "),
        " DATA:image/JPEG;charset=utf-8;Base64," + BARE.rstrip("="),
        {"image": BARE},
        {"image": PICTURE, "text": None},
        {"image_url": PICTURE},
        {"type": "image_url", "image_url": {"url": PICTURE, "detail": "auto"}},
    ],
    ids=lambda _: "",
)
def test_a_picture_in_any_form_is_a_picture(form, server):
    wanted = embedded(server, {"input": PICTURE})
    assert np.array_equal(embedded(server, {"input": form}), wanted)
    assert np.array_equal(embedded(server, {"input": [{"text": "a"}, form]})[1:], wanted)
    assert np.array_equal(embedded(server, {"messages": [{"content": [form]}]}), wanted)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "GIF", "TIFF", "BMP"])
def test_no_format_is_taken_for_text(kind, server, tmp_path):
    for side in (1, 2, 3, 90):  # The first three need each length of padding.
        Image.open(PHOTO).resize((side, 1 + side // 2)).save(tmp_path / "picture", kind)
        bare = base64.b64encode((tmp_path / "picture").read_bytes()).decode().rstrip("=")
        found = embedded(server, {"input": bare})
        assert np.array_equal(found, encode(MODEL, tmp_path / "picture", *UNIT))
        assert "contains an image" in server.refusal("/v1/embeddings", {"input": f"a: b  {bare}"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"file_name: kite.jpg  {PICTURE}", "excluded_embed_metadata_keys"),
        (f"file_name: kite.jpg\n\n{BARE}", "contains an image"),
        (f"{BARE} is a kite.", "contains an image"),
        (f"![a kite]({PICTURE})", "contains an image"),
        (repr(BARE.encode()), "contains an image"),
        (BARE[5000:9000], "not of a complete image"),
        ("https://example.org/kite.jpg", "opens no link"),
        (" HTTP://example.org/photos?id=7\n", "opens no link"),
        ("s3://photos/7", "opens no link"),
        ("data:image/svg+xml,<svg width='9'/>", "opens no link"),
        ("IMG_7.JPG", "opens no link or path"),
        ("C:\\My photos\\red kite.png", "opens no link or path"),
    ],
    ids=lambda value: value[:20],
)
def test_what_may_be_a_picture_is_refused_with_the_cure(text, cause, server):
    for body in ({"input": ["a", text]}, {"messages": [{"content": text}]}):
        said = server.refusal("/v1/embeddings", body)
        assert cause in said and '"modality": "text"' in said
    literal = embedded(server, {"input": text[:9000], "modality": "text"})
    assert np.array_equal(literal, encode_texts(MODEL, [text[:9000]], *UNIT))


def test_ordinary_texts_are_texts(server):
    texts = [
        "see https://example.org/kite.jpg for a kite",
        "https://example.org has kites",
        "the file is kite.jpg",
        "data: 7 kites; base64, and more",
        "Note:image/png;base64, is how one starts",
        "Donaudampfschifffahrtsgesellschaftskapitaen",
        "ACGT" * 200,
        "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
        "BMW GIF89 RIFF",
        "/",
    ]
    assert np.array_equal(embedded(server, {"input": texts}), encode_texts(MODEL, texts, *UNIT))
    link = "https://example.org/kite.jpg"
    stated = embedded(server, {"input": {"text": link}})
    assert np.array_equal(stated, encode_texts(MODEL, [link], *UNIT))
    assert "contains an image" in server.refusal("/v1/embeddings", {"input": {"text": PICTURE}})


@pytest.mark.parametrize(("endianness", "order"), [("native", "="), ("little", "<"), ("big", ">")])
def test_vllms_types_of_number(endianness, order, server):
    def numbers(dtype, stored):
        body = {"encoding_format": "base64", "embed_dtype": dtype, "endianness": endianness}
        (item,) = json.loads(server.ask("/v1/embeddings", body | {"input": "a"})[1])["data"]
        return np.frombuffer(base64.b64decode(item["embedding"]), order + stored)

    (wanted,) = embedded(server, {"input": "a"})
    assert np.array_equal(numbers("float32", "f4"), wanted)
    assert np.array_equal(numbers("float16", "f2"), wanted.astype(np.float16))
    widened = (numbers("bfloat16", "u2").astype(np.uint32) << 16).view(np.float32)
    assert np.allclose(widened, wanted, rtol=2**-8, atol=0)


def test_fields_that_are_honoured_or_change_nothing(server):
    raw = embedded(server, {"input": "a", "normalize": False})
    assert np.array_equal(raw, encode_texts(MODEL, ["a"], "--pool"))
    idle = {"user": "u", "truncate_prompt_tokens": -1, "add_special_tokens": True, "task": None}
    assert np.array_equal(embedded(server, {"input": "a"} | idle), embedded(server, {"input": "a"}))
    gemma = VECTORS / "embedding-gemma2/model"
    with Server(gemma) as prompted:
        found = embedded(prompted, {"input": "a", "prompt_name": "query"})
    assert np.array_equal(found, encode_texts(gemma, ["a"], *UNIT, "--prompt", "query"))


def test_a_model_is_found_by_its_id_and_its_folder_is_not_told(server):
    client = client_of(server)
    (listed,) = client.models.list()
    assert listed.id == MODEL.name and client.models.retrieve(listed.id) == listed
    with pytest.raises(openai.NotFoundError, match=f"only model is {MODEL.name}"):
        client.models.retrieve("owner/other")
    said = server.refusal("/v1/rows", SPEECH.read_bytes())
    assert f" {MODEL.name} is a siglip model" in said and str(MODEL.parent) not in said


def test_a_warning_goes_to_the_client(server):
    reply = json.loads(server.ask("/v1/embeddings", {"input": ["a", "a " * 99]})[1])
    assert [warning[:32] for warning in reply["warnings"]] == ["input[1]: this model reads only "]
    assert "this model reads" not in server.errors()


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
        ({"input": ["a", data_url(b"junk")]}, "input[1]: this is neither an image"),
        ({"input": ["a", data_url(PHOTO.read_bytes()[:9000])]}, "input[1]: "),
        ({"input": PICTURE[:999] + "-" + PICTURE[1000:]}, "base64"),
        ({"input": PICTURE[:999] + "=" + PICTURE[1000:]}, "base64"),
        (b'{"input": "a", "input": "b"}', "input: the field is given twice"),
        ({"input": [[5, 6]]}, "check_embedding_ctx_length=False"),
        ({"input": "a", "embed_dtype": "fp8_e4m3"}, "float32 or float16 or bfloat16"),
        ({"input": "a", "endianness": "middle"}, "native or little or big"),
        ({"input": "a", "normalize": "no"}, "true or false"),
        ({"input": "a", "truncate_prompt_tokens": 23}, "only at 24 tokens"),
        ({"input": "a", "truncation_side": "left"}, "must be right"),
        ({"input": "a", "add_special_tokens": False}, "always adds its special tokens"),
        ({"input": "a", "prompt_name": "document"}, "no prompts"),
        ({"input": "a", "task": "retrieval.query"}, "task: there is no such field"),
        ({"input": [{"text": "a", "image": PICTURE}]}, "one of text, image and image_url"),
        ({"input": [{"type": "text", "image": PICTURE}]}, "as its type says"),
        ({"input": [{"video": PICTURE}]}, "video: there is no such field"),
        ({"input": [{"image": PICTURE}], "modality": "text"}, "the request's modality"),
        ({"input": [{"image": "a cat"}]}, "not an image in base64"),
        ({"input": data_url(SPEECH.read_bytes())}, "this is audio"),
        ({"messages": [3]}, "content"),
        ({"messages": [{"content": [{"type": "video_url"}]}]}, "text or image_url or image"),
        ({"messages": [{"content": "a"}, {"content": "b"}]}, "one image or one text"),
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
        assert warning.startswith("the body: ") and "concealed" in warning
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
