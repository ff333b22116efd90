"""Models that are opened by Immich's names. Their vectors are checked in tests/references."""

import json

import numpy as np
import pytest
from immich_models import CLIP, SIGLIP2, TINY, cache_with, snapshot_of
from PIL import ExifTags, Image
from support import PHOTO, VECTORS, edit_json, encode, inspect, refusal
from test_hub import hub  # noqa: F401

MODEL = f"immich:{SIGLIP2}"


def serve(mock, name=SIGLIP2):
    mock.files = {
        path.name: path.read_bytes() for path in (VECTORS / TINY[name][1] / "model").iterdir()
    }
    return mock.env


@pytest.mark.parametrize("name", ["RN50__openai", "vit-b-32__openai", "timm/ViT-B-16-SigLIP2", ""])
def test_another_name_is_refused_without_the_hub(name, hub):  # noqa: F811
    assert CLIP in refusal("inspect", f"immich:{name}", env=hub.env)
    assert not hub.requests


@pytest.mark.parametrize("weights", ["open_clip_model", "open_clip_pytorch_model"])
def test_a_cached_model_is_kept_whatever_the_hub_has_since(weights, hub):  # noqa: F811
    env = serve(hub)
    hub.files[f"{weights}.safetensors"] = hub.files.pop("open_clip_model.safetensors")
    hub.is_terse = True
    first = encode(MODEL, PHOTO, env=env)
    hub.requests.clear()
    hub.commit, hub.files = "d" * 40, {}
    assert np.array_equal(encode(MODEL, PHOTO, env=env), first)
    encode(MODEL, "--text", "a red kite", env=env)
    assert not hub.requests


@pytest.mark.parametrize("file", ["tokenizer.json", "tokenizer_config.json"])
def test_a_copy_that_lacks_a_file_is_completed(file, hub):  # noqa: F811
    env = serve(hub)
    wanted = encode(MODEL, "--text", "a red kite", "--pool", env=env)
    (cached,) = hub.cache.glob(f"*/snapshots/*/{file}")
    cached.unlink()
    assert np.array_equal(encode(MODEL, "--text", "a red kite", "--pool", env=env), wanted)
    assert cached.exists()


@pytest.mark.parametrize(
    ("file", "said"),
    [("open_clip_model.safetensors", "pickle"), ("open_clip_config.json", "no open_clip_config")],
)
def test_a_repository_that_lacks_a_file_is_named(file, said, hub):  # noqa: F811
    env = serve(hub)
    hub.files["open_clip_pytorch_model.bin"] = hub.files.pop(file)
    message = refusal("inspect", MODEL, env=env)
    assert said in message and TINY[SIGLIP2][0] in message
    assert not hub.downloads()


def test_the_norm_and_the_activation_are_not_the_repositorys(tmp_path):
    env = cache_with(tmp_path, CLIP)
    config = snapshot_of(tmp_path, TINY[CLIP][0]) / "open_clip_config.json"
    pixels = {"mean": [0.1] * 3, "interpolation": "nearest", "resize_mode": "longest"}
    edit_json(config, {"model_cfg.quick_gelu": False, "preprocess_cfg": pixels})
    # The fixture was made with OpenAI's settings, and a square leaves nothing to round.
    square = tmp_path / "square.png"
    Image.open(PHOTO).resize((90, 90)).save(square)
    for words in ([square], ["--text", "a red kite"]):
        wanted = encode(VECTORS / "open-clip/model", *words, "--pool")
        assert np.array_equal(encode(f"immich:{CLIP}", *words, "--pool", env=env), wanted)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[: len(text) // 2],
        lambda text: text[:-2],
        lambda text: text + "}",
        lambda text: text.replace('"<pad>": 0', '"<pad>": -1'),
        lambda text: text.replace('"<pad>": 0', '"\\ud800": 0'),
        lambda text: text.replace('"merges": [', '"merges": [["a"],'),
        lambda text: text.replace('"vocab"', '"words"'),
        lambda text: text.replace('"version"', '"deep": ' + "[" * 100_000 + '"version"'),
    ],
)
def test_a_damaged_tokenizer_is_named(spoil, tmp_path):
    env = cache_with(tmp_path, SIGLIP2)
    file = snapshot_of(tmp_path, TINY[SIGLIP2][0]) / "tokenizer.json"
    file.write_text(spoil(file.read_text()))
    assert str(file) in refusal("inspect", MODEL, "--text", "a red kite", env=env)


def test_a_tokenizers_json_may_be_compact_and_escaped(tmp_path):
    env, words = cache_with(tmp_path, SIGLIP2), [MODEL, "--text", "a red kite – 猫"]
    wanted = inspect(*words, env=env)["tokens"]
    file = snapshot_of(tmp_path, TINY[SIGLIP2][0]) / "tokenizer.json"
    file.write_text("\ufeff" + json.dumps(json.loads(file.read_text()), separators=(",", ":")))
    assert inspect(*words, env=env)["tokens"] == wanted


def test_orientation_and_alpha_are_ignored(tmp_path):
    env, picture = cache_with(tmp_path, SIGLIP2), Image.open(PHOTO).resize((90, 60))
    picture.save(tmp_path / "plain.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    picture.putalpha(Image.linear_gradient("L").resize(picture.size))
    picture.save(tmp_path / "awkward.png", exif=exif)
    plain, awkward = (encode(MODEL, tmp_path / f"{n}.png", env=env) for n in ("plain", "awkward"))
    assert np.array_equal(awkward, plain)
