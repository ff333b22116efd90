// parallel_client LANGUAGE_MODEL MMPROJ INPUT...
// Encodes each input alone, and then all of them on a thread each, in one context of libmtmd. The
// threads also share one tokenized prompt. It fails if any rows differ.
#include <mtmd-helper.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>
#include <future>
#include <latch>
#include <stdexcept>
#include <vector>

namespace {

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

mtmd::input_chunks_ptr tokenized(const mtmd_context* context, const char* path) {
  const mtmd::bitmap bitmap(
      mtmd_helper_bitmap_init_from_file(context, path, false, mtmd_helper_init_opt_default())
          .bitmap);
  require(bitmap.ptr != nullptr, "decoding failed");
  const mtmd_input_part part{nullptr, bitmap.ptr.get()};
  const mtmd_input_part* const parts = &part;
  mtmd::input_chunks_ptr chunks(mtmd_input_chunks_init());
  require(mtmd_tokenize_from_parts(context, chunks.get(), &parts, 1, false) == 0,
          "tokenizing failed");
  return chunks;
}

std::vector<float> rows_of(mtmd_context* context, const mtmd_input_chunks* chunks, size_t width) {
  std::vector<float> rows;
  for (size_t i = 0; i < mtmd_input_chunks_size(chunks); ++i) {
    const mtmd::input_chunk_ptr chunk(mtmd_input_chunk_copy(mtmd_input_chunks_get(chunks, i)));
    if (mtmd_input_chunk_get_type(chunk.get()) == MTMD_INPUT_CHUNK_TYPE_TEXT) continue;
    const mtmd::batch_ptr batch(mtmd_batch_init(context));
    require(
        mtmd_batch_add_chunk(batch.get(), chunk.get()) == 0 && mtmd_batch_encode(batch.get()) == 0,
        "encoding failed");
    const float* first = mtmd_batch_get_output_embd(batch.get(), chunk.get());
    rows.insert(rows.end(), first, first + width * mtmd_input_chunk_get_n_tokens(chunk.get()));
  }
  return rows;
}

void require_equal(const std::vector<float>& rows, const std::vector<float>& wanted) {
  require(
      !rows.empty() &&
          std::ranges::equal(rows, wanted, [](float a, float b) { return std::abs(a - b) < 1e-5; }),
      "the rows differ from those of the input alone");
}

void at_once(size_t count, const std::function<void(size_t)>& work) {
  std::latch start(static_cast<ptrdiff_t>(count));
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    threads.push_back(std::async(std::launch::async, [&, i] {
      start.arrive_and_wait();
      work(i);
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

void compare(const llama_model* model, const char* mmproj, const std::vector<const char*>& inputs) {
  mtmd_context_params params = mtmd_context_params_default();
  params.n_threads = 2;
  // Each has a cache of its own.
  const mtmd::context_ptr alone(mtmd_init_from_file(mmproj, model, params));
  const mtmd::context_ptr shared(mtmd_init_from_file(mmproj, model, params));
  require(alone && shared, "the mmproj did not load");
  const size_t width = llama_model_n_embd_inp(model);
  const auto encode = [&](mtmd_context* context, const char* path) {
    return rows_of(context, tokenized(context, path).get(), width);
  };
  std::vector<std::vector<float>> wanted;
  wanted.reserve(inputs.size());
  for (const char* path : inputs) wanted.push_back(encode(alone.get(), path));
  const mtmd::input_chunks_ptr common = tokenized(shared.get(), inputs.front());
  for (int round = 0; round < 40; ++round) {  // All but the first are served by the cache.
    at_once(inputs.size(), [&](size_t /*thread*/) {
      require_equal(rows_of(shared.get(), common.get(), width), wanted.front());
    });
  }
  at_once(inputs.size(),
          [&](size_t i) { require_equal(encode(shared.get(), inputs[i]), wanted[i]); });
}

}  // namespace

int main(int count, char** words) try {
  require(count > 3, "give a language model, an mmproj and inputs");
  llama_log_set([](ggml_log_level /*level*/, const char* /*text*/, void* /*user*/) {}, nullptr);
  llama_backend_init();
  const std::unique_ptr<llama_model, void (*)(llama_model*)> model(
      llama_model_load_from_file(words[1], llama_model_default_params()), llama_model_free);
  require(model != nullptr, "the language model did not load");
  compare(model.get(), words[2], {words + 3, words + count});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
