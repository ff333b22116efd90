#include "backends/cuda/upload.h"

#include <cstring>

#include "backends/cuda/kernels.h"
#include "backends/cuda/resources.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "graph/tables.h"

namespace percepta::backends::cuda {
namespace {

constexpr int64_t kHeaderBytes = sizeof(PieceHeader);

void stage_lines(const PieceData& piece, int width, int channels, graph::Range lines,
                 std::byte* out) {
  const int64_t line = int64_t{width} * channels;
  for (auto y = static_cast<int>(lines.begin); y < lines.end(); ++y) {
    if (const auto* image = std::get_if<ImageView>(&piece)) {
      std::memcpy(out + y * line, image->at(0, y), line);
      continue;
    }
    const auto& view = std::get<FloatView>(piece);
    float* value = reinterpret_cast<float*>(out) + y * line;
    for (int x = 0; x < width; ++x) {
      for (int c = 0; c < channels; ++c) *value++ = view.at(x, y, c);
    }
  }
}

void stage_patches(const graph::Patches& op, std::span<const PieceData> pieces,
                   std::span<const int64_t> offsets, std::byte* staging, int threads) {
  constexpr int64_t kValuesPerTask = 1 << 17;
  constexpr int64_t kTasksPerThread = 3;  // Fewer would not repay waking it.
  std::vector<std::pair<size_t, graph::Range>> tasks;
  for (size_t p = 0; p < op.pieces.size(); ++p) {
    const auto [width, height] = op.pieces[p];
    const int64_t lines = ceil_div(kValuesPerTask, std::max(width * op.channels, 1));
    for (int64_t first = 0; first < height; first += lines)
      tasks.emplace_back(p, graph::Range{first, std::min(lines, height - first)});
  }
  const auto useful =
      static_cast<int>(std::clamp<int64_t>(std::ssize(tasks) / kTasksPerThread, 1, threads));
  parallel_for(useful, std::ssize(tasks), [&](int64_t index, int /*worker*/) {
    const auto& [p, lines] = tasks[index];
    stage_lines(pieces[p], op.pieces[p].width, op.channels, lines,
                staging + offsets[p] + kHeaderBytes);
  });
}

}  // namespace

std::vector<int64_t> offsets_of_pieces(const graph::Patches& op) {
  std::vector<int64_t> offsets{0};
  for (const Size piece : op.pieces) {
    offsets.push_back(offsets.back() +
                      round_up(kHeaderBytes + 4 * piece.area() * op.channels, 256));
  }
  return offsets;
}

int64_t upload_bytes_of(const graph::Node& input) {
  const auto* op = std::get_if<graph::Patches>(&input.op);
  return op != nullptr ? offsets_of_pieces(*op).back()
                       : round_up(4 * input.rows * input.columns, 256);
}

void upload(const graph::Node& input, std::span<const PieceData> pieces, std::byte* staging,
            std::byte* to, int threads, cudaStream_t stream) {
  const auto send = [&](int64_t offset, int64_t bytes) {
    check(cudaMemcpyAsync(to + offset, staging + offset, bytes, cudaMemcpyHostToDevice, stream));
  };
  if (const auto* tokens = std::get_if<graph::Tokens>(&input.op)) {
    embed_tokens(*tokens, pieces, {0, input.rows}, reinterpret_cast<float*>(staging));
    return send(0, 4 * input.rows * input.columns);
  }
  const auto& op = std::get<graph::Patches>(input.op);
  const std::vector<int64_t> offsets = offsets_of_pieces(op);
  stage_patches(op, pieces, offsets, staging, threads);
  for (size_t p = 0; p < op.pieces.size(); ++p) {
    const bool holds_floats = !std::holds_alternative<ImageView>(pieces[p]);
    new (staging + offsets[p]) PieceHeader{holds_floats};
    send(offsets[p], kHeaderBytes + op.pieces[p].area() * op.channels * (holds_floats ? 4 : 1));
  }
}

}  // namespace percepta::backends::cuda
