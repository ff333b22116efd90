// Encodes files with whichever llama.cpp it was compiled for, as that one's programs would.
//
//   rows_client MMPROJ LANGUAGE_MODEL FLASH_ATTENTION THREADS LOADS OUTPUT INPUT...
//
// It writes the rows to OUTPUT, and the language model's logits for a text to OUTPUT.logits. The
// projector is loaded and freed LOADS times, and "freed" is printed after each, with a wait for a
// line of standard input.
#include <llama.h>
#include <mtmd-helper.h>
#include <mtmd.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <span>
#include <string>
#include <vector>

namespace {

void require(bool holds, const char* otherwise) {
  if (holds) return;
  std::cerr << "rows_client: " << otherwise << '\n';
  std::exit(1);
}

void write_floats(std::ostream& file, const float* floats, size_t count) {
  file.write(reinterpret_cast<const char*>(floats),
             static_cast<std::streamsize>(count * sizeof(float)));
}

// These three are templates so that each build compiles only the branch for its own interface.

/// An older libmtmd reads the variable itself.
template <class Parameters>
void choose_device(Parameters& parameters) {
  const char* const name = std::getenv("MTMD_BACKEND_DEVICE");
  parameters.use_gpu = name != nullptr;
  if constexpr (requires { parameters.device; }) {
    if (name != nullptr) parameters.device = ggml_backend_dev_by_name(name);
  }
}

template <class Context>
const mtmd_bitmap* read_bitmap(Context* context, const char* path) {
  if constexpr (requires { mtmd_helper_bitmap_init_from_file(context, path); }) {
    return mtmd_helper_bitmap_init_from_file(context, path);
  } else if constexpr (requires { mtmd_helper_bitmap_init_from_file(context, path, false); }) {
    return mtmd_helper_bitmap_init_from_file(context, path, false).bitmap;
  } else {
    return mtmd_helper_bitmap_init_from_file(context, path, false, {}).bitmap;
  }
}

template <class Text>
Text prompt_of(const std::string& text) {
  Text prompt{};
  prompt.text = text.c_str();
  if constexpr (requires { prompt.text_len; }) prompt.text_len = text.size();
  return prompt;
}

void encode(mtmd_context* context, const char* path, int width, std::ostream& rows) {
  const mtmd_bitmap* bitmap = read_bitmap(context, path);
  require(bitmap != nullptr, "the input did not decode");
  const std::string marker = mtmd_default_marker();
  const auto prompt = prompt_of<mtmd_input_text>(marker);
  mtmd_input_chunks* const chunks = mtmd_input_chunks_init();
  require(mtmd_tokenize(context, chunks, &prompt, &bitmap, 1) == 0, "preprocessing failed");
  for (size_t i = 0; i < mtmd_input_chunks_size(chunks); ++i) {
    const mtmd_input_chunk* const chunk = mtmd_input_chunks_get(chunks, i);
    if (mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_TEXT) continue;
    require(mtmd_encode_chunk(context, chunk) == 0, "encoding failed");
    write_floats(rows, mtmd_get_output_embd(context), mtmd_input_chunk_get_n_tokens(chunk) * width);
  }
  mtmd_input_chunks_free(chunks);
  mtmd_bitmap_free(const_cast<mtmd_bitmap*>(bitmap));
}

void write_logits(llama_model* model, int threads, const std::string& path) {
  llama_context_params parameters = llama_context_default_params();
  parameters.n_threads = parameters.n_threads_batch = threads;
  llama_context* const context = llama_init_from_model(model, parameters);
  require(context != nullptr, "the language model did not start");
  std::ofstream file(path, std::ios::binary);
  for (const int count : {80, 1}) {
    std::vector<llama_token> tokens(count);
    for (int i = 0; i < count; ++i) tokens[i] = 3 + i;
    require(llama_decode(context, llama_batch_get_one(tokens.data(), count)) == 0, "no logits");
    write_floats(file, llama_get_logits_ith(context, -1),
                 llama_vocab_n_tokens(llama_model_get_vocab(model)));
  }
  llama_free(context);
}

}  // namespace

int main(int count, char** words) {
  require(count >= 8, "usage: rows_client MMPROJ LANGUAGE FLASH THREADS LOADS OUTPUT INPUT...");
  ggml_backend_load_all();
  llama_backend_init();
  llama_model* const model = llama_model_load_from_file(words[2], llama_model_default_params());
  require(model != nullptr, "the language model did not load");

  mtmd_context_params parameters = mtmd_context_params_default();
  choose_device(parameters);
  parameters.flash_attn_type =
      std::stoi(words[3]) != 0 ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  parameters.n_threads = std::stoi(words[4]);
  for (int load = std::stoi(words[5]); load > 0; --load) {
    mtmd_context* const context = mtmd_init_from_file(words[1], model, parameters);
    require(context != nullptr, "the projector did not load");
    std::ofstream rows(words[6], std::ios::binary);
    for (const char* path : std::span(words + 7, words + count))
      encode(context, path, llama_model_n_embd_inp(model), rows);
    mtmd_free(context);
    std::cout << "freed\n" << std::flush;
    std::string line;
    std::getline(std::cin, line);
  }
  write_logits(model, parameters.n_threads, std::string(words[6]) + ".logits");
  llama_model_free(model);
}
