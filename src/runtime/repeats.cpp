#include "runtime/repeats.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/checksum.h"
#include "base/digest.h"

namespace percepta::runtime {
namespace {

/// A piece's data, as runs of bytes.
class PieceBytes {
 public:
  explicit PieceBytes(std::span<const PieceData> frames) {
    for (const PieceData& frame : frames) {
      form_.push_back(static_cast<int64_t>(frame.index()));
      std::visit([this](const auto& data) { add(data); }, frame);
    }
  }

  /// The checksum covers every `step`-th run, so that a larger step gives a quick sample.
  uint64_t checksum(size_t step = 1) const {
    Checksum sum;
    for (size_t run = 0; run < runs_.size(); run += step) sum.add(runs_[run]);
    return sum.value();
  }
  void add_to(Digest& digest) const {
    digest.add(std::as_bytes(std::span(form_)));
    for (const std::string_view run : runs_) digest.add(std::as_bytes(std::span(run)));
  }
  bool operator==(const PieceBytes&) const = default;

 private:
  template <class T>
  void add_run(const T* first, int64_t count) {
    runs_.emplace_back(reinterpret_cast<const char*>(first), count * sizeof(T));
  }

  void add(TokenIds ids) { add_run(ids.data(), std::ssize(ids)); }

  void add(const ImageView& image) {
    for (int y = 0; y < image.size.height; ++y)
      add_run(image.at(0, y), int64_t{kRgb} * image.size.width);
  }

  /// Values that lie between the view's own count too, which can only hide a repeat.
  void add(const FloatView& view) {
    const bool is_planar = view.channel_stride > view.pixel_stride;
    const int64_t planes = is_planar ? view.channels : 1;
    form_.insert(form_.end(),
                 {view.channels, view.pixel_stride, is_planar ? 0 : view.channel_stride});
    const int64_t last =
        (view.size.width - 1) * view.pixel_stride + (view.channels - planes) * view.channel_stride;
    for (int64_t plane = 0; plane < planes; ++plane) {
      for (int y = 0; y < view.size.height; ++y)
        add_run(view.data + plane * view.channel_stride + y * view.line_stride, last + 1);
    }
  }

  std::vector<int64_t> form_;  ///< How the bytes are to be read.
  std::vector<std::string_view> runs_;
};

}  // namespace

std::vector<int> find_originals(nn::Pieces pieces, std::span<const PieceData> data) {
  // A few lines tell most pieces apart, and a GPU would wait while all were read.
  constexpr size_t kSampleStep = 61;
  using Key = std::pair<nn::Piece, uint64_t>;
  std::vector<std::span<const PieceData>> frames;
  std::map<Key, std::vector<int>> alike;
  for (const nn::Piece& piece : pieces) {
    const int index = static_cast<int>(frames.size());
    frames.push_back(data.first(piece.frames));
    data = data.subspan(piece.frames);
    if (std::ranges::count(pieces, piece) > 1)
      alike[{piece, PieceBytes(frames.back()).checksum(kSampleStep)}].push_back(index);
  }
  std::vector<int> originals(pieces.size());
  std::iota(originals.begin(), originals.end(), 0);
  for (const auto& [key, indices] : alike) {
    if (indices.size() == 1) continue;
    std::map<uint64_t, int> seen;
    for (const int index : indices) {
      const PieceBytes contents(frames[index]);
      const auto [found, is_new] = seen.try_emplace(contents.checksum(), index);
      if (!is_new && contents == PieceBytes(frames[found->second]))
        originals[index] = found->second;
    }
  }
  return originals;
}

/// The hash is a cryptographic one, since a server's clients share its cache.
std::string key_of_piece(const families::Network& network, const nn::Piece& piece,
                         std::span<const PieceData> frames) {
  Digest digest;
  digest.add_numbers({reinterpret_cast<intptr_t>(&network), piece.size.width, piece.size.height,
                      piece.valid, piece.frames});
  PieceBytes(frames).add_to(digest);
  return std::move(digest).finish();
}

}  // namespace percepta::runtime
