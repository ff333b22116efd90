"""The models that are opened by Immich's names, against a reference that does what Immich does."""

import ctypes
import itertools
import json
import math
import shutil
import struct
from pathlib import Path

import numpy as np
import open_clip
import percepta
import pytest
import torch
from huggingface_hub import hf_hub_download
from immich_models import CLIP, SIGLIP, SIGLIP2, cache_with, environment_of, snapshot_of
from make_fixture import randomize
from PIL import ExifTags, Image
from reference_immich import FILES, ImmichReference, PicturePreparer, TextPreparer
from safetensors.torch import save_file
from servers import Server
from support import AWKWARD, BUILD, INPUTS, PHOTO, VECTORS, error, require
from test_server_immich import clip, predict, vector_in
from test_text_towers import clip_tokenizer, varied_strings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TEXTS = [
    "a rocket at dusk",
    "",
    "Two_CATS, asleep!",
    " black  -  and\twhite ? ",
    "the cat’s “toy” &amp; ﬁsh",
    "一只猫 🐈",
    "the sea and the sky " * 120,
]
# In a tiny model the exact GELU and its approximation differ by less than the usual 2e-4.
TINY_TOLERANCE = 2e-5


def listed_names():
    function = ctypes.CDLL(next(BUILD.glob("libpercepta.*"))).percepta_immich_model
    function.argtypes, function.restype = [ctypes.c_size_t], ctypes.c_char_p
    return [name.decode() for name in itertools.takewhile(bool, map(function, itertools.count()))]


NAMES = listed_names()


def pretrained(name):
    return open_clip.get_pretrained_cfg(*name.split("__"))


def repository_of(name):
    return pretrained(name)["hf_hub"].rstrip("/")


def published_towers(name):
    """The repository's model_cfg, whose GELU is the one that the model was trained with."""
    towers = open_clip.get_model_config(name.split("__")[0])
    return towers | {"quick_gelu": pretrained(name).get("quick_gelu", False)}


def build(towers):
    arguments = {key: value for key, value in towers.items() if key != "custom_text"}
    return (open_clip.CustomTextCLIP if "custom_text" in towers else open_clip.CLIP)(**arguments)


def cache_settings(name, towers, folder):
    """Caches all but the weights. The tokenizer is the fixture's of the same kind."""
    snapshot = snapshot_of(folder, repository_of(name))
    kind = "-siglip2" if "SigLIP2" in name else "-siglip" if "SigLIP" in name else ""
    for file in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(VECTORS / f"open-clip{kind}/model" / file, snapshot)
    pixels = {key: pretrained(name)[key] for key in ("mean", "std", "resize_mode")}
    settings = {"model_cfg": towers, "preprocess_cfg": pixels}
    (snapshot / "open_clip_config.json").write_text(json.dumps(settings))
    return snapshot


def cache_tiny_model(name, folder):
    """It has two blocks of two heads, but the real model's patches, head width and context."""
    towers = published_towers(name)
    vision, text = towers["vision_cfg"], towers["text_cfg"]
    if "SigLIP" in name:
        width = 2 * (72 if "SO400M" in name else 96 if "gopt" in name else 64)
        vision["timm_model_kwargs"] = {"embed_dim": width, "depth": 2, "num_heads": 2}
    else:
        width = 2 * vision.get("head_width", 64)
        vision |= {"width": width, "layers": 2}
    text |= {"width": 2 * text["width"] // text["heads"], "heads": 2, "layers": 2}
    text["vocab_size"], towers["embed_dim"] = 600, width
    snapshot = cache_settings(name, towers, folder)
    model = build(towers)
    randomize(model, 0)
    save_file(model.half().state_dict(), snapshot / "open_clip_model.safetensors")
    return snapshot


def download(repository, files=FILES):
    require(repository)
    return Path([hf_hub_download(repository, file) for file in files].pop()).parent


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A folder whose cache is the only one that Percepta sees."""
    for variable, value in environment_of(tmp_path).items():
        monkeypatch.setenv(variable, value)
    return tmp_path


def display_p3():
    """Adobe RGB's profile with the primaries of P3, which Immich gives to most previews."""
    profile = bytearray(Image.open(AWKWARD / "adobe.jpg").info["icc_profile"])
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.2920, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(65536 * value) for value in xyz))
    return bytes(profile)


def write_pictures(folder, side):
    """Returns pictures of each shape and coding that a preview may have, and some others."""
    photo = Image.open(PHOTO)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    translucent = photo.copy()
    translucent.putalpha(Image.linear_gradient("L").resize(photo.size))
    pictures = {
        "preview.jpg": (photo.resize((2163, 1440)), {"quality": 80, "subsampling": 0}),
        "rotated.jpg": (photo, {"exif": exif}),
        "rotated.webp": (photo, {"exif": exif}),
        "p3.jpg": (photo, {"icc_profile": display_p3()}),
        "progressive.jpg": (photo, {"progressive": True}),
        "grey.jpg": (photo.convert("L"), {}),
        "lossy.webp": (photo, {}),
        "translucent.webp": (translucent, {}),
        "translucent.png": (translucent, {}),
        "translucent-grey.png": (translucent.convert("LA"), {}),
        "palette.png": (photo.quantize(16), {"transparency": 3}),
        # Rounding the crop's offset to even would move these by a pixel.
        "odd-columns.png": (photo.resize((side + 3, side)), {}),
        "odd-lines.png": (photo.resize((side, side + 7)), {}),
    }
    # In doubles, the long side of these comes out a pixel short of its exact value.
    sizes = ((long, short) for short in range(100, 2000) for long in range(short, 3 * short))
    size = next(s for s in sizes if int(s[0] / s[1] * side) != s[0] * side // s[1])
    pictures["short-wide.png"] = (photo.resize(size), {})
    pictures["short-tall.png"] = (photo.resize(size[::-1]), {})
    for name, (picture, options) in pictures.items():
        picture.save(folder / name, **options)
    given = [INPUTS / name for name in ("wide.png", "tall.png", "small.png")]
    return [*(folder / name for name in pictures), *given]


def assert_same_vectors(name, folder, paths, texts, tolerance):
    reference = ImmichReference(name, folder)
    encoder = percepta.Encoder(f"immich:{name}", precision="f32", pool=True, normalize=True)
    for path in paths:
        assert error(encoder.encode(path), reference.of_file(path)) <= tolerance, path
    for text in texts:
        assert error(encoder.encode(percepta.Text(text)), reference.of_text(text)) <= tolerance, (
            text
        )


def test_the_list_has_each_model_once():
    assert len(set(NAMES)) == len(NAMES) == 40


def test_trained_weights(tmp_path):
    folder = download(repository_of(SIGLIP2))
    assert_same_vectors(SIGLIP2, folder, write_pictures(tmp_path, 224), TEXTS, 2e-4)


@pytest.mark.parametrize("name", [CLIP, SIGLIP2])
def test_the_servers_replies(name, cache):
    reference = ImmichReference(name, cache_tiny_model(name, cache))
    with Server(None, "--immich") as server:
        for path in write_pictures(cache, reference.pictures.side):
            reply = predict(server, clip("visual", name), image=path.read_bytes())
            assert error(vector_in(reply), reference.of_file(path)[0]) <= TINY_TOLERANCE, path
            assert (reply["imageWidth"], reply["imageHeight"]) == Image.open(path).size
        for text in TEXTS:
            reply = predict(server, clip("textual", name), text=text)
            assert error(vector_in(reply), reference.of_text(text)[0]) <= TINY_TOLERANCE, text


@pytest.mark.parametrize("name", [CLIP, SIGLIP, "ViT-B-16-plus-240__laion400m_e31"])
def test_awkward_pictures(name, cache):
    folder = cache_tiny_model(name, cache)
    paths = write_pictures(cache, PicturePreparer(name, folder).side)
    assert_same_vectors(name, folder, paths, [], TINY_TOLERANCE)


@pytest.mark.parametrize("name", NAMES)
def test_each_name_has_its_repository_norm_and_activations(name, cache):
    folder = cache_tiny_model(name, cache)
    assert np.allclose(PicturePreparer(name, folder).mean, pretrained(name)["mean"])
    assert_same_vectors(name, folder, [PHOTO], TEXTS, TINY_TOLERANCE)


@pytest.mark.parametrize("name", NAMES)
def test_each_name_binds_at_its_full_size(name, cache):
    """The weights are a hole in their file, since opening a model reads only their header."""
    towers = published_towers(name)
    with torch.device("meta"):
        tensors = build(towers).state_dict()
    header, end = {}, 0
    for key, tensor in tensors.items():
        start, end = end, end + 2 * math.prod(tensor.shape)
        header[key] = {"dtype": "F16", "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with (cache_settings(name, towers, cache) / "open_clip_model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + end)
    encoder = percepta.Encoder(f"immich:{name}", pool=True)
    for given in (PHOTO, percepta.Text("a red kite")):
        assert encoder.plan(given).shape == (1, towers["embed_dim"])


@pytest.mark.parametrize("name", [CLIP, SIGLIP, SIGLIP2])
def test_tokens(name, tmp_path, monkeypatch):
    """The SigLIPs have their own tokenizers here, and CLIP one that is trained on the texts."""
    environment, folder = cache_with(tmp_path, name), snapshot_of(tmp_path, repository_of(name))
    texts = [*TEXTS, "a - b", "kite !", "- kite", "- -", "?", *varied_strings()]
    if name == CLIP:
        clip_tokenizer(texts[::3], 1500).save_pretrained(folder)
    else:
        files = ["tokenizer.json", "tokenizer_config.json"]
        for file in files:
            shutil.copy(download(repository_of(name), files) / file, folder)
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    encoder, reference = percepta.Encoder(f"immich:{name}"), TextPreparer(name, folder)
    for text in texts:
        tokens, wanted = list(encoder.plan(percepta.Text(text)).tokens), reference.tokens(text)
        # Percepta leaves out CLIP's padding, which a causal tower never sees.
        padding = [reference.tokenizer.padding["pad_id"]] * (len(wanted) - len(tokens))
        assert tokens + (padding if name == CLIP else []) == wanted, ascii(text)
