"""Calls whichever libmtmd the environment names, through llama-cpp-python, and prints JSON.

mtmd_client.py chat LANGUAGE_MODEL MMPROJ PICTURE
mtmd_client.py load SAVED_CHUNK
mtmd_client.py rows|logits LANGUAGE_MODEL MMPROJ PROMPT INPUT...
"""

import ctypes
import json
import sys
from pathlib import Path

import llama_cpp
import numpy as np
from llama_cpp import mtmd_cpp as mtmd
from llama_cpp.llama_chat_format import MTMDChatHandler


def chat(language_model, mmproj, picture):
    handler = MTMDChatHandler(mmproj)
    model = llama_cpp.Llama(
        language_model, chat_handler=handler, n_ctx=2048, n_threads=2, verbose=True
    )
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
    return answers


def tokenized(context, prompt, paths):
    options = mtmd.mtmd_helper_init_opt_default()
    bitmaps = [
        mtmd.mtmd_helper_bitmap_init_from_file(context, path.encode(), False, options)
        for path in paths
    ]
    bitmaps = [getattr(bitmap, "bitmap", bitmap) for bitmap in bitmaps]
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


def load(path):
    saved = Path(path).read_bytes()
    chunk = mtmd.mtmd_input_chunk_load(saved, len(saved))
    name = mtmd.mtmd_input_chunk_get_id(chunk).decode()
    return [name, mtmd.mtmd_input_chunk_get_n_pos(chunk), positions_of(chunk)]


def evaluate(mode, language_model, mmproj, prompt, *paths):
    model = llama_cpp.Llama(language_model, n_ctx=2048, n_threads=2, verbose=False)
    params = mtmd.mtmd_context_params_default()
    params.n_threads, params.warmup = 2, False
    context = mtmd.mtmd_init_from_file(mmproj.encode(), model.model, params)
    if not context:
        sys.exit("the projector did not load")
    chunks = tokenized(context, prompt, paths)
    result = {"tokens": [], "rows": []}
    for index in range(mtmd.mtmd_input_chunks_size(chunks)):
        chunk = mtmd.mtmd_input_chunks_get(chunks, index)
        for getter in (mtmd.mtmd_input_chunk_get_n_pos, mtmd.mtmd_input_chunk_get_id, positions_of):
            assert getter(reloaded(chunk)) == getter(chunk)
        count = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
        if text := mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(ctypes.c_size_t())):
            result["tokens"] += text[:count]
            continue
        result["tokens"] += [None] * count
        assert mtmd.mtmd_encode_chunk(context, chunk) == 0
        shape = (count, llama_cpp.llama_model_n_embd_inp(model.model))
        result["rows"] += np.ctypeslib.as_array(mtmd.mtmd_get_output_embd(context), shape).tolist()
    if mode == "logits":
        position = llama_cpp.llama_pos()
        status = mtmd.mtmd_helper_eval_chunks(
            context, model.ctx, chunks, 0, 0, 100, True, ctypes.byref(position)
        )
        assert status == 0 and position.value == mtmd.mtmd_helper_get_n_pos(chunks)
        result["logits"] = llama_cpp.llama_get_logits_ith(model.ctx, -1)[: model.n_vocab()]
    return result


if __name__ == "__main__":
    command = {"chat": chat, "load": load}.get(sys.argv[1])
    print(json.dumps(command(*sys.argv[2:]) if command else evaluate(*sys.argv[1:])))
