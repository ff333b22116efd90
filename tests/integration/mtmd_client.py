"""Calls whichever libmtmd the environment names, through llama-cpp-python.

Its one argument names a function here, whose arguments and result are JSON on the standard streams.
"""

import ctypes
import json
import os
import sys
from pathlib import Path

import llama_cpp
import numpy as np
from llama_cpp import mtmd_cpp as mtmd
from llama_cpp.llama_chat_format import MTMDChatHandler
from PIL import Image

POINTER = ctypes.c_void_p
F32 = llama_cpp.GGML_TYPE_F32
KEPT = []  # What C still points to.


def callback(prototype, function):
    KEPT.append(prototype(function))
    return KEPT[-1]


def pretend_gpu(backend):
    """Registers a copy of ggml's device for the CPU, as a GPU of a back end with that name."""
    ggml = ctypes.CDLL(Path(os.environ["LLAMA_CPP_LIB_PATH"]) / "libggml.so")
    ggml.ggml_backend_dev_by_type.restype = ggml.ggml_backend_dev_backend_reg.restype = POINTER
    cpu = ggml.ggml_backend_dev_by_type(0)
    registry = ggml.ggml_backend_dev_backend_reg(POINTER(cpu))
    device, own_registry = (
        (POINTER * size).from_buffer_copy(ctypes.string_at(at, 8 * size))
        for at, size in ((cpu, 24), (registry, 6))
    )
    name = ctypes.create_string_buffer(backend.encode())

    def constant(value):
        function = callback(ctypes.CFUNCTYPE(POINTER, POINTER), lambda _: value)
        return ctypes.cast(function, POINTER)

    device[0] = own_registry[1] = constant(ctypes.addressof(name))  # Their get_name.
    device[3] = constant(1)  # Its get_type.
    device[list(device).index(registry)] = ctypes.addressof(own_registry)
    KEPT.extend([name, device, own_registry])
    ggml.ggml_backend_device_register(device)
    return {"gpu": ctypes.addressof(device), "cpu": cpu}


def open_context(model, mmproj, gpu=None, device=None, watch=False, linked=False, **options):
    if linked:  # As in a program that links to it, llama.cpp's libmtmd then calls into it.
        ctypes.CDLL(Path(os.environ["MTMD_CPP_LIB"]) / "libmtmd.so", ctypes.RTLD_GLOBAL)
    params = mtmd.mtmd_context_params_default()
    params.n_threads, params.warmup = 2, False
    if gpu:
        params.device = pretend_gpu(gpu).get(device)
    if watch:
        params.cb_eval = callback(
            type(params.cb_eval), lambda *_: print("watched", file=sys.stderr) or True
        )
    for name, value in options.items():
        assert hasattr(params, name)
        setattr(params, name, value)
    return mtmd.mtmd_init_from_file(mmproj.encode(), model.model, params) or sys.exit("no context")


def from_file(context, path, fps=None, placeholder=False):
    options = mtmd.mtmd_helper_init_opt_default()
    if fps is not None:
        options.video_params.fps_target = fps
    return mtmd.mtmd_helper_bitmap_init_from_file(context, path.encode(), placeholder, options)


def from_pixels(_context, path):
    image = Image.open(path).convert("RGB")
    data = (ctypes.c_uint8 * (3 * image.width * image.height)).from_buffer_copy(image.tobytes())
    return mtmd.mtmd_bitmap_init(*image.size, data)


def as_frame(context, path):
    bitmap = from_pixels(context, path)
    mtmd.mtmd_bitmap_set_mergeable(bitmap, True)
    if hasattr(mtmd, "mtmd_bitmap_set_is_video"):
        mtmd.mtmd_bitmap_set_is_video(bitmap, True)
    return bitmap


def lazily(context, path):
    """It yields one bitmap that was made before, and one that it makes."""
    made = from_pixels(context, path)

    def expand(index, _user, bitmap, _text):
        if index < 2:
            bitmap[0] = from_pixels(context, path) if index else made
        return 0 if index < 2 else -1

    function = callback(mtmd.mtmd_bitmap_lazy_callback, expand)
    return mtmd.mtmd_bitmap_init_lazy(context, b"lazy", None, function)


def as_lazy_clip(context, path):
    bitmap = lazily(context, path)
    mtmd.mtmd_bitmap_set_is_video(bitmap, True)
    return bitmap


def tokenized(context, prompt, paths, way="from_file", **options):
    bitmaps = [globals()[way](context, path, **options) for path in paths]
    if not all(bitmaps):
        sys.exit("an input did not decode")
    text = mtmd.mtmd_input_text(prompt.encode(), len(prompt.encode()), True, True)
    chunks = mtmd.mtmd_input_chunks_init()
    array = (mtmd.mtmd_bitmap_p_ctypes * len(bitmaps))(*bitmaps)
    if status := mtmd.mtmd_tokenize(context, chunks, ctypes.byref(text), array, len(bitmaps)):
        sys.exit(f"tokenizing gave {status}")
    for bitmap in bitmaps:
        mtmd.mtmd_bitmap_free(bitmap)
    return chunks


def reloaded(chunk):
    size = ctypes.c_size_t()
    assert mtmd.mtmd_input_chunk_save(chunk, None, 0, ctypes.byref(size)) == 0
    saved = ctypes.create_string_buffer(size.value)
    assert mtmd.mtmd_input_chunk_save(chunk, saved, size, None) == 0
    return mtmd.mtmd_input_chunk_load(saved, size)


def positions_of(chunk):
    tokens = mtmd.mtmd_input_chunk_get_tokens_image(chunk)
    count = mtmd.mtmd_input_chunk_get_n_tokens(chunk) if tokens else 0
    places = (mtmd.mtmd_image_tokens_get_decoder_pos(tokens, 0, i) for i in range(count))
    return [(place.t, place.y, place.x) for place in places]


def rows_of(context, chunk, width, in_batch):
    shape = (mtmd.mtmd_input_chunk_get_n_tokens(chunk), width)
    if not in_batch:
        assert mtmd.mtmd_encode_chunk(context, chunk) == 0
        return np.ctypeslib.as_array(mtmd.mtmd_get_output_embd(context), shape).tolist()
    batch = mtmd.mtmd_batch_init(context)
    assert mtmd.mtmd_batch_add_chunk(batch, chunk) == 0 and mtmd.mtmd_batch_encode(batch) == 0
    rows = np.ctypeslib.as_array(mtmd.mtmd_batch_get_output_embd(batch, chunk), shape).tolist()
    mtmd.mtmd_batch_free(batch)
    return rows


def language_model(path):
    return llama_cpp.Llama(path, n_ctx=4096, n_threads=2, type_k=F32, type_v=F32, verbose=False)


def evaluate(language, mmproj, prompt, inputs, wants=("rows",), params=None, **options):
    """A row's token is null. Under "chunks" are the counts of rows."""
    model = language_model(language)
    context = open_context(model, mmproj, **params or {})
    chunks = tokenized(context, prompt, inputs, **options)
    result = {"tokens": [], "chunks": [], "rows": [], "positions": []}
    for index in range(mtmd.mtmd_input_chunks_size(chunks)):
        chunk = mtmd.mtmd_input_chunks_get(chunks, index)
        count = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
        if text := mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(ctypes.c_size_t())):
            result["tokens"] += text[:count]
            continue
        result["tokens"] += [None] * count
        result["chunks"].append(count)
        result["positions"] += positions_of(chunk)
        for getter in (mtmd.mtmd_input_chunk_get_n_pos, mtmd.mtmd_input_chunk_get_id, positions_of):
            assert getter(reloaded(chunk)) == getter(chunk)
        if "rows" in wants:
            width = llama_cpp.llama_model_n_embd_inp(model.model)
            result["rows"] += rows_of(context, chunk, width, len(result["chunks"]) % 2 == 0)
    assert len(result["tokens"]) == mtmd.mtmd_helper_get_n_tokens(chunks)
    if "logits" in wants:
        position = llama_cpp.llama_pos()
        status = mtmd.mtmd_helper_eval_chunks(
            context, model.ctx, chunks, 0, 0, 300, True, ctypes.byref(position)
        )
        assert status == 0 and position.value == mtmd.mtmd_helper_get_n_pos(chunks)
        result["logits"] = llama_cpp.llama_get_logits_ith(model.ctx, -1)[: model.n_vocab()]
    mtmd.mtmd_input_chunks_free(chunks)
    mtmd.mtmd_free(context)
    return result


def rows_in_any_version(language, mmproj, prompt, inputs):
    """By the few calls that older bindings have too."""
    model = language_model(language)
    context = open_context(model, mmproj)
    bitmaps = (mtmd.mtmd_bitmap_p_ctypes * 1)(from_pixels(context, inputs[0]))
    text = mtmd.mtmd_input_text(text=prompt.encode(), text_len=len(prompt))
    chunks = mtmd.mtmd_input_chunks_init()
    assert mtmd.mtmd_tokenize(context, chunks, ctypes.byref(text), bitmaps, 1) == 0
    width = llama_cpp.llama_model_n_embd_inp(model.model)
    return {"rows": rows_of(context, mtmd.mtmd_input_chunks_get(chunks, 1), width, False)}


def first_chunk_only(language, mmproj, prompt, inputs):
    """Encodes a picture's first chunk, frees the context, and encodes its last in another."""
    model = language_model(language)
    context = open_context(model, mmproj, warmup=True)
    chunks = tokenized(context, prompt, inputs)
    every = [
        mtmd.mtmd_input_chunks_get(chunks, i) for i in range(mtmd.mtmd_input_chunks_size(chunks))
    ]
    first, *others = filter(mtmd.mtmd_input_chunk_get_tokens_image, every)
    batch = mtmd.mtmd_batch_init(context)
    added = [mtmd.mtmd_batch_add_chunk(batch, chunk) for chunk in (first, *others)]
    assert mtmd.mtmd_encode_chunk(context, first) == 0
    kept = mtmd.mtmd_input_chunk_copy(others[-1])
    mtmd.mtmd_input_chunks_free(chunks)
    memory = [resident()]
    mtmd.mtmd_free(context)
    memory.append(resident())
    width = llama_cpp.llama_model_n_embd_inp(model.model)
    rows = rows_of(open_context(model, mmproj), kept, width, False)
    return {"added": added, "memory": memory, "rows": rows}


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def stream(language, mmproj):
    """The first rows of a stream of a tone."""
    model = language_model(language)
    context = open_context(model, mmproj)
    able = mtmd.mtmd_helper_get_capabilities(model.model, context)
    print("streaming", file=sys.stderr)
    live = mtmd.mtmd_audio_stream_init(context, mtmd.mtmd_audio_stream_params_default())
    tone = np.ctypeslib.as_ctypes(np.sin(np.arange(16000, dtype=np.float32) / 9))
    assert mtmd.mtmd_audio_stream_push(live, tone, len(tone)) == 0
    assert mtmd.mtmd_audio_stream_flush(live, True) == 0
    count = mtmd.mtmd_audio_stream_step(live, -1)
    shape = (count, llama_cpp.llama_model_n_embd_inp(model.model))
    rows = np.ctypeslib.as_array(mtmd.mtmd_audio_stream_get_output_embd(live), shape)
    return {"able": [getattr(able, name) for name, _ in able._fields_], "rows": rows.tolist()}


def load(path):
    saved = Path(path).read_bytes()
    chunk = mtmd.mtmd_input_chunk_load(saved, len(saved)) or sys.exit("no chunk")
    name = mtmd.mtmd_input_chunk_get_id(chunk).decode()
    return {"chunk": [name, mtmd.mtmd_input_chunk_get_n_pos(chunk), positions_of(chunk)]}


def chat(language, mmproj, picture):
    handler = MTMDChatHandler(mmproj)
    model = llama_cpp.Llama(language, chat_handler=handler, n_ctx=2048, n_threads=2, verbose=True)
    content = [
        {"type": "image_url", "image_url": {"url": Path(picture).as_uri()}},
        {"type": "text", "text": "What is this?"},
    ]
    messages, answers = [{"role": "user", "content": content}], []
    for _ in range(2):
        reply = model.create_chat_completion(messages, max_tokens=16, temperature=0)
        answers.append(reply["choices"][0]["message"]["content"])
        messages += [
            reply["choices"][0]["message"],
            {"role": "user", "content": [{"type": "text", "text": "Sure?"}]},
        ]
    return {"answers": answers}


def answer(language, mmproj, prompt, inputs):
    """The likeliest words, by the calls that take sound and video too."""
    model = language_model(language)
    context = open_context(model, mmproj)
    position = llama_cpp.llama_pos()
    chunks = tokenized(context, prompt, inputs)
    status = mtmd.mtmd_helper_eval_chunks(
        context, model.ctx, chunks, 0, 0, 512, True, ctypes.byref(position)
    )
    assert status == 0
    model.n_tokens, tokens = position.value, []
    for _ in range(24):
        logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)[: model.n_vocab()]
        tokens.append(int(np.argmax(logits)))
        model.eval(tokens[-1:])
    return {"answer": model.detokenize(tokens).decode()}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.load(sys.stdin))))
