"""Models as their publishers, converters and runtimes really store them."""

import json

import gguf
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file
from support import (
    FIXTURES,
    INPUTS,
    PHOTO,
    SPEECH,
    copy_checkpoint,
    edit_json,
    encode,
    encode_with_warnings,
    error,
    inspect,
    model_of,
    read_gguf,
    refusal,
    renamed,
    succeed,
    write_gguf,
)


def assert_same_rows(model, twin, path=PHOTO):
    rows, said = encode_with_warnings(model, path)
    assert said == ""
    assert error(rows, encode(twin, path)) < 1e-5


def processor_of(checkpoint):
    """The file, and the path of the image processor within it."""
    nested = checkpoint / "processor_config.json"
    if nested.exists() and "image_processor" in json.loads(nested.read_text()):
        return nested, "image_processor."
    return checkpoint / "preprocessor_config.json", ""


def with_processor(family, changes, folder):
    checkpoint = copy_checkpoint(family, folder)
    path, prefix = processor_of(checkpoint)
    edit_json(path, {prefix + key: value for key, value in changes.items()})
    return checkpoint


def with_keys(family, changes, path):
    keys, tensors = read_gguf(model_of(family))
    return write_gguf(path, keys | changes, tensors)


FEW = {"min_pixels": 4000, "max_pixels": 30000}
MANY = {"min_pixels": 400000, "max_pixels": 500000}


@pytest.mark.parametrize(
    ("family", "keys", "processor"),
    [
        *[
            (family, {f"image_{key}": value for key, value in pixels.items()}, pixels)
            for family, pixels in [("qwen2-vl", FEW), ("qwen2.5-vl", MANY), ("qwen3-vl", FEW)]
        ],
        ("qwen2-vl", {"image_resize_algo": "lanczos"}, {"resample": 1}),
        ("gemma3", {"image_resize_algo": "bicubic"}, {"resample": 3}),
        ("mistral3", {"preproc_image_size": 140}, {"size": {"longest_edge": 140}}),
        (
            "lfm2-vl",
            {"preproc_min_tiles": 3, "preproc_max_tiles": 4, "preproc_tile_size": 128}
            | {"preproc_max_pixels_tolerance": 0.5, "image_resize_algo": "lanczos"},
            {"min_tiles": 3, "max_tiles": 4, "tile_size": 128, "do_image_splitting": True}
            | {"max_pixels_tolerance": 0.5, "resample": 1},
        ),
    ],
)
def test_a_ggufs_keys_do_what_the_processors_do(family, keys, processor, tmp_path):
    keys = {f"clip.vision.{key}": value for key, value in keys.items()}
    model = with_keys(family, keys, tmp_path / "m.gguf")
    rows, said = encode_with_warnings(model, PHOTO)
    assert said == "" and not np.array_equal(rows, encode(model_of(family), PHOTO))
    assert error(rows, encode(with_processor(family, processor, tmp_path), PHOTO)) < 2e-4


def test_a_ggufs_rotary_base(tmp_path):
    checkpoint = copy_checkpoint("mistral3", tmp_path)
    edit_json(checkpoint / "config.json", {"vision_config.rope_theta": 50.0})
    model = with_keys("mistral3", {"clip.rope.freq_base": 50.0}, tmp_path / "m.gguf")
    assert_same_rows(model, checkpoint)


def test_minicpms_number_of_slices(tmp_path):
    model = with_keys("minicpm-v", {"clip.vision.max_slice_nums": 2}, tmp_path / "m.gguf")
    assert len(inspect(model, PHOTO)["pieces"]) == 3


def test_minicpms_positions_fall_as_in_float32(tmp_path):
    # Line 5 of 25 is exactly at 14 / 70, which torch.bucketize puts in bucket 13.
    Image.open(PHOTO).resize((350, 350)).save(tmp_path / "a.png")
    keys, tensors = read_gguf(model_of("minicpm-v"))
    keys["clip.vision.image_size"] = 350

    def rows_without(lines):
        table = tensors["v.position_embd.weight"].reshape(70, 70, -1).copy()
        table[lines] = 0
        changed = tensors | {"v.position_embd.weight": table.reshape(4900, -1)}
        return encode(write_gguf(tmp_path / "a.gguf", keys, changed), tmp_path / "a.png")

    assert np.array_equal(rows_without([14]), rows_without([]))
    assert not np.array_equal(rows_without([13]), rows_without([]))


def test_limits_on_pixels_inside_size(tmp_path):
    nested = with_processor(
        "qwen2-vl", {"min_pixels": None, "max_pixels": None, "size": FEW}, tmp_path
    )
    assert_same_rows(nested, with_processor("qwen2-vl", FEW, tmp_path / "twin"))


def test_a_processor_that_disagrees_with_its_tower(tmp_path):
    checkpoint = with_processor("qwen2-vl", {"merge_size": 1}, tmp_path)
    assert "merge_size is 1, but the vision tower has 2" in refusal("inspect", checkpoint)


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("whisper", "dither", 0.1),
        ("qwen2-vl", "do_center_crop", True),
        ("vit", "do_flip_channel_order", True),
    ],
)
def test_a_step_of_preprocessing_that_is_not_taken_is_named(family, key, value, tmp_path):
    checkpoint = with_processor(family, {key: value}, tmp_path)
    said = encode_with_warnings(checkpoint, SPEECH if family == "whisper" else PHOTO)[1]
    assert f"does not use its setting {key}" in said


def test_a_setting_that_the_reference_ignores_says_nothing(tmp_path):
    checkpoint = with_processor("whisper", {"do_normalize": True}, tmp_path)
    rows, said = encode_with_warnings(checkpoint, SPEECH)
    assert np.array_equal(rows, encode(FIXTURES / "whisper/hf", SPEECH)) and not said


def test_moondream(tmp_path):
    keys, tensors = read_gguf(model_of("llava"))
    del tensors["v.class_embd"], tensors["v.pre_ln.weight"], tensors["v.pre_ln.bias"]
    tensors["v.position_embd.weight"] = tensors["v.position_embd.weight"][1:]
    for name in ("v.patch_embd.bias", "v.post_ln.weight", "v.post_ln.bias"):
        tensors[name] = np.linspace(0.5, 1, 32, dtype=np.float32)
    twin = write_gguf(
        tmp_path / "twin", keys | {"clip.vision.image_aspect_ratio": "square"}, tensors
    )
    depth = keys["clip.vision.block_count"]
    last = {name: t for name, t in tensors.items() if name.startswith(f"v.blk.{depth - 1}.")}
    tensors |= renamed(last, (f"blk.{depth - 1}", f"blk.{depth}"))
    keys |= {"general.name": "vikhyatk/moondream2", "clip.vision.block_count": depth + 1}
    keys.pop("clip.vision.image_aspect_ratio", None)
    assert_same_rows(write_gguf(tmp_path / "m.gguf", keys, tensors), twin)


def change_tensors(checkpoint, change):
    path = checkpoint / "model.safetensors"
    save_file(change(load_file(path)), path)
    return checkpoint


def rename_tensors(checkpoint, *pairs):
    """NumPy cannot load bfloat16, so only the header is rewritten."""
    path = checkpoint / "model.safetensors"
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = data[8:end]
    for old, new in pairs:
        assert old in header
        header = header.replace(old, new)
    path.write_bytes(len(header).to_bytes(8, "little") + header + data[end:])
    return checkpoint


def test_qwen_omni(tmp_path):
    checkpoint = copy_checkpoint("qwen2.5-vl", tmp_path)
    thinker = json.loads((checkpoint / "config.json").read_text())
    config = {"model_type": "qwen2_5_omni", "thinker_config": thinker}
    (checkpoint / "config.json").write_text(json.dumps(config))
    change_tensors(
        checkpoint,
        lambda tensors: (
            {f"thinker.{n.removeprefix('model.')}": t for n, t in tensors.items()}
            | {"thinker.audio_tower.proj.bias": np.ones(4, np.float32)}
        ),
    )
    assert_same_rows(checkpoint, model_of("qwen2.5-vl"))
    succeed("convert", checkpoint, tmp_path / "m.gguf")
    for model in (checkpoint, tmp_path / "m.gguf"):
        plan = inspect(model, PHOTO)
        assert [part["text"] for part in plan["prompt"]] == ["<|vision_bos|>", "<|vision_eos|>"]
        assert plan["picture"]["placeholder"] == "<|IMAGE|>"


def test_both_towers_of_one_gemma_4(tmp_path):
    (keys, tensors), (more_keys, more) = (
        read_gguf(model_of(f)) for f in ("gemma4", "gemma4-audio")
    )
    model = write_gguf(tmp_path / "m.gguf", keys | more_keys, tensors | more)
    assert_same_rows(model, model_of("gemma4"))
    assert_same_rows(model, model_of("gemma4-audio"), SPEECH)


def test_qwens_own_layout_of_its_recogniser(tmp_path):
    checkpoint = copy_checkpoint("qwen3-asr", tmp_path)
    thinker = json.loads((checkpoint / "config.json").read_text())
    config = {"model_type": "qwen3_asr", "thinker_config": thinker}
    (checkpoint / "config.json").write_text(json.dumps(config))
    rename_tensors(
        checkpoint,
        (b"multi_modal_projector.linear_", b"audio_tower.proj"),
        (b'"model.', b'"thinker.'),
    )
    assert_same_rows(checkpoint, model_of("qwen3-asr"), SPEECH)


@pytest.mark.parametrize(("family", "kind"), [("glm4v", "glm46v"), ("lfm2-vl", "lfm2-vl")])
def test_other_names_of_a_model_type(family, kind, tmp_path):
    checkpoint = with_processor(family, {"do_resize": family == "glm4v"}, tmp_path)
    edit_json(checkpoint / "config.json", {"model_type": kind})
    assert_same_rows(checkpoint, FIXTURES / family / "hf")


@pytest.mark.parametrize("family", ["vit", "dinov2"])
def test_the_tensor_names_of_transformers_5(family, tmp_path):
    def rename(tensors):
        parts = [("query", "q_proj"), ("key", "k_proj"), ("value", "v_proj")]
        pairs = [(f"attention.{old}", new) for old, new in parts]
        tensors = renamed(tensors, *pairs, ("attention.output.dense", "attention.o_proj"))
        if family == "dinov2":
            return tensors
        tensors = renamed(tensors, ("intermediate.dense", "mlp.fc1"), ("output.dense", "mlp.fc2"))
        return renamed(tensors, ("encoder.layer", "layers"))

    assert_same_rows(change_tensors(copy_checkpoint(family, tmp_path), rename), model_of(family))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("params.json", {"vision_encoder": {"image_break_token_id": 12}}),
        ("tekken.json", {"special_tokens": [{"rank": 12, "token_str": "[IMG_BREAK]"}]}),
    ],
)
def test_mistral_small_3_2_has_no_processor_or_tokenizer_of_transformers(name, content, tmp_path):
    checkpoint = copy_checkpoint("mistral3", tmp_path)
    for path in checkpoint.glob("*_config.json"):
        path.unlink()
    (checkpoint / name).write_text(json.dumps(content))
    assert_same_rows(checkpoint, FIXTURES / "mistral3/hf")


@pytest.mark.parametrize("family", ["vit", "llava", "qwen2-vl", "whisper"])
def test_other_checkpoints_need_their_processor(family, tmp_path):
    checkpoint = copy_checkpoint(family, tmp_path)
    for path in checkpoint.glob("*processor_config.json"):
        path.unlink()
    assert "no preprocessor_config.json" in refusal("inspect", checkpoint)


def split(folder, count=3):
    keys, tensors = read_gguf(model_of("gemma3"))
    paths = [folder / f"m-{number:05}-of-{count:05}.gguf" for number in range(1, count + 1)]
    for number, path in enumerate(paths):
        own = {"split.no": number, "split.count": count} | (keys if number == 0 else {})
        write_gguf(path, own, dict(list(tensors.items())[number::count]))
    return paths


def test_a_split_gguf(tmp_path):
    first, second, third = split(tmp_path)
    for part in (first, third):
        assert_same_rows(part, model_of("gemma3"))
    succeed("quantize", first, tmp_path / "whole.gguf", "f32")
    assert_same_rows(tmp_path / "whole.gguf", model_of("gemma3"))
    assert "destroy the input" in refusal("quantize", first, second, "f16", status=2)
    second.unlink()
    assert f"its part {second.name} is missing" in refusal("inspect", first)
    assert "found by their names" in refusal("inspect", first.rename(tmp_path / "mine.gguf"))


def replaced(name, pairs):
    for old, new in pairs:
        name = name.replace(old, new)
    return name


def as_ollamas(architecture, family, keys, pairs, folder):
    """As its converter does: the checkpoint's tensors renamed, beside the language model's."""
    tensors = {}
    for name, values in load_file(FIXTURES / family / "hf/model.safetensors").items():
        name, values = replaced(name.removeprefix("model."), pairs), values.astype(np.float32)
        if "attn.qkv" in name:
            for part, third in zip("qkv", np.split(values, 3), strict=True):
                tensors[name.replace("attn.qkv", f"attn_{part}")] = third
        elif values.ndim == 5 and architecture == "qwen25vl":
            tensors |= {f"v.patch_embd_{frame}.weight": values[:, :, frame] for frame in (0, 1)}
        elif values.ndim == 5:
            tensors[name] = values.reshape(-1, *values.shape[2:])
        else:
            tensors[name] = values + ("soft_emb_norm" in name)
    tensors["blk.0.attn_q.weight"] = np.ones((8, 8), np.float32)
    tower = json.loads((FIXTURES / family / "hf/config.json").read_text())["vision_config"]
    sizes = {
        "vision.block_count": tower.get("depth") or tower["num_hidden_layers"],
        "vision.embedding_length": tower["hidden_size"],
        "vision.attention.head_count": tower.get("num_heads") or tower["num_attention_heads"],
        "vision.num_channels": 0,
    }
    for key in ("patch_size", "image_size", "window_size", "spatial_merge_size"):
        sizes |= {f"vision.{key}": tower[key]} if key in tower else {}
    for key in ("fullatt_block_indexes", "deepstack_visual_indexes"):
        sizes |= {f"vision.{key}": tower[key]} if key in tower else {}
    own = {f"{architecture}.{key}": value for key, value in (sizes | keys).items()}
    return write_gguf(folder / "sha256-0123", {"general.architecture": architecture} | own, tensors)


QWEN = [("visual", "v"), ("blocks", "blk"), ("attn.proj", "attn_out")]
MLP = [(f".{part}_proj", f".ffn_{part}") for part in ("gate", "up", "down")]
ATTENTION = [(f"{part}_proj", f"attn_{part}") for part in "qkv"]
OLLAMAS = {
    "gemma3": [
        *[("vision_tower.vision_model", "v"), ("v.embeddings", "v"), ("encoder.layers", "blk")],
        *[*ATTENTION, ("out_proj", "attn_output"), ("self_attn.", "")],
        *[("projection_weight", "projection.weight"), ("multi_modal_projector", "mm")],
    ],
    "mistral3": [
        *[("language_model.model.embed_tokens", "token_embd"), ("vision_tower", "v")],
        *[("transformer.layers", "blk"), ("ln_pre", "encoder_norm"), *ATTENTION, *MLP],
        *[("o_proj", "attn_output"), ("attention.", ""), ("attention_norm", "attn_norm")],
        *[("feed_forward.", ""), ("multi_modal_projector", "mm")],
    ],
    "qwen2.5-vl": [*QWEN, *MLP, ("mlp.ffn", "ffn"), ("norm1", "ln1"), ("norm2", "ln2")],
    "qwen3-vl": [*QWEN, ("patch_embed.proj", "patch_embed"), ("merger_list", "merger")],
}


@pytest.mark.parametrize(
    ("architecture", "family", "keys"),
    [
        ("gemma3", "gemma3", {"mm.tokens_per_image": 9}),
        ("mistral3", "mistral3", {"spatial_merge_size": 2, "vision.rope.freq_base": 1e4}),
        ("qwen25vl", "qwen2.5-vl", {}),
        ("qwen3vl", "qwen3-vl", {"vision.image_mean": [0.5] * 3, "vision.shortest_edge": 65536}),
        ("qwen35moe", "qwen3-vl", {}),
    ],
)
def test_ollamas_own_files(architecture, family, keys, tmp_path):
    model = as_ollamas(architecture, family, keys, OLLAMAS[family], tmp_path)
    assert_same_rows(model, FIXTURES / family / "hf", INPUTS / "tall.png")
    succeed("convert", model, tmp_path / "m.gguf", "f32")
    assert_same_rows(tmp_path / "m.gguf", model, INPUTS / "tall.png")
    names = [
        {t.name for t in gguf.GGUFReader(p).tensors}
        for p in (tmp_path / "m.gguf", model_of(family))
    ]
    assert names[0] == names[1]


def test_an_ollama_file_of_another_model(tmp_path):
    keys = {"general.architecture": "novel", "novel.vision.embedding_length": 32}
    message = refusal("inspect", write_gguf(tmp_path / "m", keys, {}))
    assert "Ollama's own layout of a novel model" in message


def test_inkling_mini_has_a_type_of_its_own(tmp_path):
    checkpoint = copy_checkpoint("inkling2", tmp_path)
    edit_json(checkpoint / "config.json", {"model_type": "inkling2_loop"})
    assert_same_rows(checkpoint, FIXTURES / "inkling2/hf")


def test_kimi_as_transformers_saves_it_again(tmp_path):
    moved = (b"vision_tower.patch_embed.proj", b"vision_tower.encoder.patch_embed.proj")
    checkpoint = rename_tensors(copy_checkpoint("kimi-k2.5", tmp_path), moved)
    assert_same_rows(checkpoint, FIXTURES / "kimi-k2.5/hf")


def test_glm_on_kimis_tower_is_not_given_kimis_markers(tmp_path):
    keys, tensors = read_gguf(model_of("kimi-k2.5"))
    path = write_gguf(tmp_path / "glm.gguf", keys | {"general.name": "Glm 5.2 Vision"}, tensors)
    assert "GLM-5.2-Vision is not supported" in refusal("inspect", path)


def test_exaones_gguf_may_have_the_language_models_epsilon(tmp_path):
    keys, tensors = read_gguf(model_of("exaone4.5"))
    keys["clip.vision.attention.layer_norm_epsilon"] = 1e-2
    assert_same_rows(write_gguf(tmp_path / "other.gguf", keys, tensors), model_of("exaone4.5"))
