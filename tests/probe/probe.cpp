// Opens inner layers to the Python tests, which hold them against Pillow, gguf and transformers.
//
//   probe resize WIDTH HEIGHT NEW_WIDTH NEW_HEIGHT FILTER LIBRARY [LEFT TOP RIGHT BOTTOM]
//                                                            RGB in, the window's RGB out
//   probe tensor MODEL NAME                                  floats out
//   probe plan MODEL                                         sizes in, JSON lines out
//   probe pieces MODEL PICTURE [MAX_TOKENS]                  each piece's RGB out
//   probe frames MODEL CLIP FPS                              each taken frame's RGB out
//   probe sound FILE                                         its samples as planned and as decoded,
//                                                            and whether planning left it undecoded
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "frontends/picture.h"
#include "io/picture.h"
#include "io/sound.h"
#include "media/resize.h"

namespace percepta {
namespace {

void resize(const std::vector<std::string>& words) {
  const Size from{std::stoi(words.at(0)), std::stoi(words.at(1))};
  const Size to{std::stoi(words.at(2)), std::stoi(words.at(3))};
  const std::string pixels = read_file("/dev/stdin");
  const ImageView view{reinterpret_cast<const uint8_t*>(pixels.data()), from,
                       int64_t{from.width} * kRgb};
  const auto number = [&](size_t index) { return std::stoi(words.at(index)); };
  const Rect window = words.size() > 6 ? Rect{{number(6), number(7)},
                                              {number(8) - number(6), number(9) - number(7)}}
                                       : Rect{{}, to};
  const media::Image result =
      media::resize({view}, to, static_cast<media::Filter>(number(4)),
                    static_cast<media::ResizeLibrary>(number(5)), window, 2);
  std::cout.write(reinterpret_cast<const char*>(result.view().data), window.size.area() * kRgb);
}

/// In uneven runs, so that some begin and end inside a block.
void tensor(const std::vector<std::string>& words) {
  constexpr int64_t kRun = 777;
  const formats::Model model = formats::Model::open(words.at(0));
  const formats::Tensor& found = *model.find_tensor(words.at(1));
  std::vector<float> values(found.size());
  for (int64_t first = 0; first < found.size(); first += kRun)
    found.read(first, std::min(kRun, found.size() - first), &values[first]);
  std::cout.write(reinterpret_cast<const char*>(values.data()), found.size() * 4);
}

/// Without data the pixels are only a size.
std::unique_ptr<frontends::Input> input_of(const runtime::Encoder& encoder, ImageView pixels,
                                           const runtime::InputOptions& options = {}) {
  return frontends::plan_pixels({encoder, options, {}, "the picture"}, pixels);
}

void plan(const std::vector<std::string>& words) {
  const runtime::Encoder encoder(formats::Model::open(words.at(0)), {});
  for (Size size; std::cin >> size.width >> size.height;) {
    nlohmann::json line;
    try {
      const auto input = input_of(encoder, {nullptr, size});
      const runtime::Plan& planned = input->plan();
      line = {{"rows", planned.layout.rows()}};
      for (const nn::Piece& piece : planned.pieces)
        line["pieces"].push_back({piece.size.width, piece.size.height});
    } catch (const Failure& failure) {
      if (failure.fault() != Fault::kInput) throw;
    }
    std::cout << line << '\n';
  }
}

void pieces(const std::vector<std::string>& words) {
  runtime::InputOptions options;
  if (words.size() > 2) options.max_tokens = std::stoi(words[2]);
  const runtime::Encoder encoder(formats::Model::open(words.at(0)), {});
  media::Image picture;
  io::read_picture(Content(read_file(words.at(1))), {}, 1,
                   [&](media::PictureReader& reader) { picture = reader.read_in_srgb(2); });
  const media::Prepared prepared = input_of(encoder, picture.view(), options)->prepare(2, false);
  for (const PieceData& piece : prepared.pieces) {
    const auto& view = std::get<ImageView>(piece);
    for (int y = 0; y < view.size.height; ++y)
      std::cout.write(reinterpret_cast<const char*>(view.at(0, y)),
                      int64_t{view.size.width} * kRgb);
  }
}

void frames(const std::vector<std::string>& words) {
  const runtime::Encoder encoder(formats::Model::open(words.at(0)), {});
  const runtime::InputOptions options{.fps = std::stod(words.at(2)),
                                      .track = runtime::Track::kVideo};
  const auto input =
      frontends::plan_content({encoder, options, {}, "the clip"}, Content::of_file(words.at(1)));
  std::vector<std::byte> pixels(input->decoded_bytes());
  input->decode(pixels.data());
  std::cout.write(reinterpret_cast<const char*>(pixels.data()), std::ssize(pixels));
}

void sound(const std::vector<std::string>& words) {
  constexpr double kMostSeconds = 1e4;
  const Content content = Content::of_file(words.at(0));
  const io::SoundLength length =
      io::measure_sound(content, media::kMelSampleRate, kMostSeconds, false);
  std::cout << length.samples << ' '
            << io::decode_sound(content, media::kMelSampleRate, kMostSeconds, false).samples.size()
            << ' ' << !length.recording << '\n';
}

}  // namespace
}  // namespace percepta

int main(int count, char** words) try {
  const std::string command = count > 1 ? words[1] : "";
  (command == "resize"   ? percepta::resize
   : command == "tensor" ? percepta::tensor
   : command == "pieces" ? percepta::pieces
   : command == "sound"  ? percepta::sound
   : command == "frames" ? percepta::frames
                         : percepta::plan)({words + std::min(count, 2), words + count});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
