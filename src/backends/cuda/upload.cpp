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
constexpr int64_t kValuesPerTask = 1 << 15;
/// Waking a thread takes as long as copying about so many values, and a few outrun the bus.
constexpr int64_t kValuesPerThread = 1 << 19;
constexpr int kMostThreads = 8;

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

/// Returns how many bytes it wrote.
int64_t stage(const PieceData& piece, Size size, int channels, std::byte* out, int threads) {
  const bool holds_floats = !std::holds_alternative<ImageView>(piece);
  new (out) PieceHeader{holds_floats};
  const int64_t lines = ceil_div(kValuesPerTask, std::max(size.width * channels, 1));
  parallel_for(threads, ceil_div(size.height, lines), [&](int64_t task, int /*worker*/) {
    stage_lines(piece, size.width, channels,
                {task * lines, std::min(lines, size.height - task * lines)}, out + kHeaderBytes);
  });
  return kHeaderBytes + size.area() * channels * (holds_floats ? 4 : 1);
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
  const auto useful = static_cast<int>(std::clamp<int64_t>(
      input.rows * input.columns / kValuesPerThread, 1, std::min(threads, kMostThreads)));
  for (size_t p = 0; p < op.pieces.size(); ++p)
    send(offsets[p], stage(pieces[p], op.pieces[p], op.channels, staging + offsets[p], useful));
}

}  // namespace percepta::backends::cuda
