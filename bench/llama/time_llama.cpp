// Times libmtmd on one picture or recording, through its public API, and prints JSON.
//
//   time_llama MMPROJ LANGUAGE_MODEL INPUT THREADS FLASH_ATTENTION WARM_UPS RUNS
//
// libmtmd needs a language model of the right width to start, but never runs it.
#include <llama.h>
#include <mtmd-helper.h>
#include <mtmd.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

namespace {

void require(bool holds, const char* otherwise) {
  if (holds) return;
  std::cerr << "time_llama: " << otherwise << '\n';
  std::exit(1);
}

void log_errors(ggml_log_level level, const char* text, void* /*user*/) {
  if (level == GGML_LOG_LEVEL_ERROR) std::cerr << text;
}

/// Returns the number of rows.
size_t encode(mtmd_context* context, const mtmd_input_chunks* chunks) {
  size_t rows = 0;
  for (size_t i = 0; i < mtmd_input_chunks_size(chunks); ++i) {
    const mtmd_input_chunk* chunk = mtmd_input_chunks_get(chunks, i);
    if (mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_TEXT) continue;
    require(mtmd_encode_chunk(context, chunk) == 0, "encoding failed");
    rows += mtmd_input_chunk_get_n_tokens(chunk);
    // It adds a window of silence to 30 seconds of sound, which is not held against it.
    if (mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_AUDIO) break;
  }
  return rows;
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 8, "usage: time_llama MMPROJ LANGUAGE_MODEL INPUT THREADS FLASH WARM_UPS RUNS");
  llama_log_set(log_errors, nullptr);
  mtmd_helper_log_set(log_errors, nullptr);
  llama_backend_init();
  const llama_model* model = llama_model_load_from_file(argv[2], llama_model_default_params());
  require(model != nullptr, "the language model did not load");

  mtmd_context_params params = mtmd_context_params_default();
  params.use_gpu = params.warmup = params.print_timings = false;
  if (const char* device = std::getenv("MTMD_BACKEND_DEVICE")) {
    ggml_backend_load_all();
    params.use_gpu = true;
    params.device = ggml_backend_dev_by_name(device);
    require(params.device != nullptr, "there is no such device");
  }
  params.n_threads = std::stoi(argv[4]);
  params.flash_attn_type =
      std::stoi(argv[5]) != 0 ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  mtmd_context* context = mtmd_init_from_file(argv[1], model, params);
  require(context != nullptr, "the projector did not load");

  const mtmd_bitmap* bitmap =
      mtmd_helper_bitmap_init_from_file(context, argv[3], false, mtmd_helper_init_opt_default())
          .bitmap;
  require(bitmap != nullptr, "the input did not decode");
  const std::string marker = mtmd_default_marker();
  const mtmd_input_text prompt{marker.c_str(), marker.size(), false, true};
  mtmd_input_chunks* chunks = mtmd_input_chunks_init();
  require(mtmd_tokenize(context, chunks, &prompt, &bitmap, 1) == 0, "preprocessing failed");

  size_t rows = 0;
  for (int run = std::stoi(argv[6]); run > 0; --run) encode(context, chunks);
  std::vector<double> times(std::stoi(argv[7]));
  for (double& time : times) {
    const auto begin = std::chrono::steady_clock::now();
    rows = encode(context, chunks);
    time =
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - begin).count();
  }
  std::ranges::sort(times);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::cout << R"({"rows": )" << rows << R"(, "encode_ms": )" << times[(times.size() - 1) / 2]
            << R"(, "peak_rss_mb": )" << usage.ru_maxrss * 1024 / 1000000 << "}\n";
}
