#include "runtime/repeats.h"

#include <algorithm>
#include <map>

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

  uint64_t checksum() const {
    Checksum sum;
    for (const std::string_view run : runs_) sum.add(run);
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
  std::vector<int> originals;
  std::map<std::pair<nn::Piece, uint64_t>, std::pair<int, std::span<const PieceData>>> seen;
  for (const nn::Piece& piece : pieces) {
    const int index = static_cast<int>(originals.size());
    const std::span frames = data.first(piece.frames);
    data = data.subspan(piece.frames);
    originals.push_back(index);
    if (std::ranges::count(pieces, piece) == 1) continue;
    const PieceBytes contents(frames);
    const auto [found, is_new] = seen.try_emplace({piece, contents.checksum()}, index, frames);
    const auto& [earlier, earlier_frames] = found->second;
    if (!is_new && contents == PieceBytes(earlier_frames)) originals.back() = earlier;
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
