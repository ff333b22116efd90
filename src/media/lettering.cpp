#include "media/lettering.h"

namespace percepta::media {
namespace {

constexpr std::string_view kCharacters = "0123456789:p";
// clang-format off
constexpr std::array<std::string_view, kCharacterDots.height> kDots{
    " ###    #    ###  ####     #  #####  ###  #####  ###   ###              ",
    "#   #  ##   #   #     #   ##  #     #         # #   # #   #             ",
    "#   #   #       #     #  # #  ####  #        #  #   # #   #   #   ####  ",
    "#   #   #      #   ###  #  #      # ####    #    ###   ####       #   # ",
    "#   #   #     #       # #####     # #   #   #   #   #     #       ####  ",
    "#   #   #    #        #    #  #   # #   #   #   #   #     #   #   #     ",
    " ###   ###  ##### ####     #   ###   ###    #    ###   ###        #     "};
// clang-format on

}  // namespace

void write_numbers(Image& image, std::string_view text, Point corner, int dot, Colour colour) {
  const auto [width, height] = kCharacterDots;
  for (const char character : text) {
    const size_t index = kCharacters.find(character);
    for (int i = 0; index != std::string_view::npos && i < width * height; ++i) {
      const Point place{corner.x + i % width * dot, corner.y + i / width * dot};
      if (kDots[i / width][index * width + i % width] != ' ')
        image.fill({place, Size::square(dot)}, colour);
    }
    corner.x += width * dot;
  }
}

}  // namespace percepta::media
