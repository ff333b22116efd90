// The functions that Percepta implements in every version. mtmd.h and mtmd-helper.h describe them.
#pragma once

#include "mtmd/handle.h"

namespace percepta::mtmd::own {

// report.cpp
void mtmd_log_set(ggml_log_callback callback, void* user);
void mtmd_helper_log_set(ggml_log_callback callback, void* user);

// context.cpp
const char* mtmd_default_marker();
mtmd_context_params mtmd_context_params_default();
mtmd_context* mtmd_init_from_file(const char* file, const llama_model* model,
                                  mtmd_context_params params);
void mtmd_free(Context* context);
bool mtmd_decode_use_non_causal(const Context* context, const Chunk* chunk);
bool mtmd_decode_use_mrope(const Context* context);
bool mtmd_support_vision(const Context* context);
bool mtmd_support_audio(const Context* context);
bool mtmd_helper_support_video(const Context* context);
int mtmd_get_audio_sample_rate(const Context* context);
const char* mtmd_get_marker(const Context* context);
bool mtmd_helper_model_can_chat(const llama_context* model, const Context* context);
mtmd_gen_audio_info mtmd_gen_audio_get_info(const Context* context);
mtmd_caps mtmd_get_cap_from_file(const char* file);

// capabilities.cpp
mtmd_memory_usage mtmd_get_memory_usage(const char* file, mtmd_context_params params);
bool mtmd_support_audio_stream(const Context* context);
mtmd_helper_cap mtmd_helper_get_capabilities(const llama_model* model, const Context* context);

// bitmap.cpp
Bitmap* mtmd_bitmap_init(uint32_t width, uint32_t height, const unsigned char* rgb);
Bitmap* mtmd_bitmap_init_from_audio(size_t count, const float* samples);
Bitmap* mtmd_bitmap_init_lazy(const mtmd_context* context, const char* id, void* user,
                              mtmd_bitmap_lazy_callback callback);
uint32_t mtmd_bitmap_get_nx(const Bitmap* bitmap);
uint32_t mtmd_bitmap_get_ny(const Bitmap* bitmap);
const unsigned char* mtmd_bitmap_get_data(const Bitmap* bitmap);
size_t mtmd_bitmap_get_n_bytes(const Bitmap* bitmap);
bool mtmd_bitmap_is_audio(const Bitmap* bitmap);
void mtmd_bitmap_free(Bitmap* bitmap);
const char* mtmd_bitmap_get_id(const Bitmap* bitmap);
void mtmd_bitmap_set_id(Bitmap* bitmap, const char* id);
void mtmd_bitmap_set_mergeable(Bitmap* bitmap, bool is_mergeable);
bool mtmd_bitmap_is_voice(const Bitmap* bitmap);
void mtmd_bitmap_set_is_video(Bitmap* bitmap, bool is_video);

// decode.cpp
mtmd_helper_video_init_params mtmd_helper_video_init_params_default();
mtmd_helper_init_opt mtmd_helper_init_opt_default();
mtmd_helper_bitmap_wrapper mtmd_helper_bitmap_init_from_buf(const Context* context,
                                                            const unsigned char* bytes, size_t size,
                                                            bool is_placeholder,
                                                            mtmd_helper_init_opt options);
mtmd_helper_bitmap_wrapper mtmd_helper_bitmap_init_from_file(const Context* context,
                                                             const char* path, bool is_placeholder,
                                                             mtmd_helper_init_opt options);

// tokenize.cpp
int32_t mtmd_tokenize(const mtmd_context* context, mtmd_input_chunks* output,
                      const mtmd_input_text* text, const mtmd_bitmap* const* bitmaps, size_t count);
int32_t mtmd_tokenize_from_parts(const mtmd_context* context, mtmd_input_chunks* output,
                                 const mtmd_input_part* const* parts, size_t count,
                                 bool adds_special);

// chunks.cpp
Chunks* mtmd_input_chunks_init();
size_t mtmd_input_chunks_size(const Chunks* chunks);
const mtmd_input_chunk* mtmd_input_chunks_get(const Chunks* chunks, size_t index);
void mtmd_input_chunks_free(Chunks* chunks);
size_t mtmd_helper_get_n_tokens(const Chunks* chunks);
llama_pos mtmd_helper_get_n_pos(const Chunks* chunks);
Chunks* mtmd_test_create_input_chunks();
mtmd_input_chunk_type mtmd_input_chunk_get_type(const Chunk* chunk);
const llama_token* mtmd_input_chunk_get_tokens_text(const Chunk* chunk, size_t* count);
const ImageTokens* mtmd_input_chunk_get_tokens_image(const Chunk* chunk);
size_t mtmd_input_chunk_get_n_tokens(const Chunk* chunk);
const char* mtmd_input_chunk_get_id(const Chunk* chunk);
llama_pos mtmd_input_chunk_get_n_pos(const Chunk* chunk);
Chunk* mtmd_input_chunk_copy(const Chunk* chunk);
Chunk* mtmd_input_chunk_get_placeholder(const Chunk* chunk);
void mtmd_input_chunk_free(Chunk* chunk);
size_t mtmd_image_tokens_get_n_tokens(const ImageTokens* tokens);
const char* mtmd_image_tokens_get_id(const ImageTokens* tokens);
size_t mtmd_image_tokens_get_nx(const ImageTokens* tokens);
size_t mtmd_image_tokens_get_ny(const ImageTokens* tokens);
llama_pos mtmd_image_tokens_get_n_pos(const ImageTokens* tokens);
mtmd_decoder_pos mtmd_image_tokens_get_decoder_pos(const ImageTokens* tokens, llama_pos first,
                                                   size_t row);
void mtmd_helper_image_get_decoder_pos(const ImageTokens* tokens, llama_pos first,
                                       mtmd_decoder_pos* positions);

// saved_chunk.cpp
int32_t mtmd_input_chunk_save(const Chunk* chunk, char* out, size_t capacity, size_t* needed);
mtmd_input_chunk* mtmd_input_chunk_load(const char* bytes, size_t size);

// encode.cpp
int32_t mtmd_encode(Context* context, const mtmd_image_tokens* tokens);
int32_t mtmd_encode_chunk(Context* context, const mtmd_input_chunk* chunk);
float* mtmd_get_output_embd(Context* context);
Batch* mtmd_batch_init(Context* context);
void mtmd_batch_free(Batch* batch);
int32_t mtmd_batch_add_chunk(Batch* batch, const mtmd_input_chunk* chunk);
int32_t mtmd_batch_encode(Batch* batch);
float* mtmd_batch_get_output_embd(Batch* batch, const mtmd_input_chunk* chunk);

// evaluate.cpp
int32_t mtmd_helper_decode_image_chunk(Context* context, llama_context* model, const Chunk* chunk,
                                       float* rows, llama_pos first, llama_seq_id sequence,
                                       int32_t batch_size, llama_pos* next,
                                       mtmd_helper_post_decode_callback callback, void* user);
int32_t mtmd_helper_eval_chunk_single(Context* context, llama_context* model,
                                      const mtmd_input_chunk* chunk, llama_pos first,
                                      llama_seq_id sequence, int32_t batch_size,
                                      bool wants_last_logits, llama_pos* next);
int32_t mtmd_helper_eval_chunks(Context* context, llama_context* model, const Chunks* chunks,
                                llama_pos first, llama_seq_id sequence, int32_t batch_size,
                                bool wants_last_logits, llama_pos* next);

}  // namespace percepta::mtmd::own
