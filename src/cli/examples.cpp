#include "cli/examples.h"

#include <algorithm>
#include <array>

namespace percepta::cli {
namespace {

struct Examples {
  std::string_view command;
  std::string_view lines;
};

constexpr auto kExamples = std::to_array<Examples>({
    {"percepta", R"(
  # Run llama.cpp with a faster image and audio encoder
  percepta with llama-server -m model.gguf --mmproj mmproj.gguf

  # Index a folder of photos, and search it
  percepta encode -m google/siglip-base-patch16-224 photos/ --pool -o all.npy
  percepta search all.npy "a red kite"

  # Compute an image's embeddings for a language model, one row for each image token
  percepta encode -m HuggingFaceTB/SmolVLM-256M-Instruct photo.jpg -o rows.npy
)"},
    {"encode", R"(
  # Compute an image's embeddings for a language model, one row for each image token
  percepta encode -m HuggingFaceTB/SmolVLM-256M-Instruct photo.jpg -o rows.npy

  # Index a folder for searching; run it again to resume, or to add new files
  percepta encode -m google/siglip-base-patch16-224 photos/ --pool -o all.npy

  # Embed a text
  percepta encode -m google/siglip-base-patch16-224 --text "a red kite" --pool -o kite.npy
)"},
    {"search", R"(
  percepta search all.npy "a red kite"
  percepta search all.npy --like photo.jpg -k 20
  percepta search all.npy "a beach" --not people --since 2019 --picture sheet.png
)"},
    {"duplicates", R"(
  percepta duplicates all.npy
  percepta duplicates all.npy --similar 0.95 --json
)"},
    {"serve", R"(
  # Serve OpenAI's embeddings API at http://localhost:8080/v1
  percepta serve -m google/siglip-base-patch16-224

  # Serve a search page at http://localhost:8080
  percepta serve --index all.npy

  # Serve Immich's smart search at http://localhost:3003
  percepta serve --immich
)"},
    {"with", R"(
  percepta with llama-server -m model.gguf --mmproj mmproj.gguf
  percepta with ollama serve

  # Print the variables to set in a service or a container
  percepta with --env
)"},
    {"inspect", R"(
  percepta inspect HuggingFaceTB/SmolVLM-256M-Instruct
  percepta inspect mmproj.gguf photo.jpg --json
)"},
    {"bench", R"(
  percepta bench -m mmproj.gguf photo.jpg
  percepta bench -m mmproj.gguf photo.jpg --precision int8 --profile
)"},
    {"check", R"(
  percepta check -m mmproj.gguf
  percepta check -m mmproj.gguf photo.jpg --precision int8
)"},
    {"quantize", R"(
  percepta quantize mmproj.gguf mmproj-q8_0.gguf q8_0
)"},
    {"convert", R"(
  percepta convert HuggingFaceTB/SmolVLM-256M-Instruct mmproj.gguf
)"},
    {"devices", R"(
  percepta devices
)"},
    {"families", R"(
  percepta families --json
)"},
});

}  // namespace

std::string_view examples_of(std::string_view command) {
  const auto* const found = std::ranges::find(kExamples, command, &Examples::command);
  // Each literal opens with a line break.
  return found != kExamples.end() ? found->lines.substr(1) : "";
}

}  // namespace percepta::cli
