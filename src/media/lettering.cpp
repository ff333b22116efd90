#include "media/lettering.h"

#include "base/text.h"

namespace percepta::media {
namespace {

/// The dots of one character, with the gap to the next.
constexpr Size kCharacter{6, 7};
constexpr int kDotSide = kTextHeight / kCharacter.height;
constexpr Colour kTextColour{48, 48, 48};

struct Glyphs {
  std::string_view characters;
  std::array<std::string_view, kCharacter.height> dots;
};

// clang-format off
constexpr std::array kFont{
    Glyphs{"0123456789:,.", {
        " ###    #    ###  ####     #  #####  ###  #####  ###   ###                    ",
        "#   #  ##   #   #     #   ##  #     #         # #   # #   #                   ",
        "#   #   #       #     #  # #  ####  #        #  #   # #   #   #               ",
        "#   #   #      #   ###  #  #      # ####    #    ###   ####                   ",
        "#   #   #     #       # #####     # #   #   #   #   #     #                   ",
        "#   #   #    #        #    #  #   # #   #   #   #   #     #   #     #         ",
        " ###   ###  ##### ####     #   ###   ###    #    ###   ###         #      #   "}},
    Glyphs{"abcdefghijklm", {
        " ###  ####   ###  ####  ##### #####  ###  #   #  ###      # #   # #     #   # ",
        "#   # #   # #   # #   # #     #     #   # #   #   #       # #  #  #     ## ## ",
        "#   # #   # #     #   # #     #     #     #   #   #       # # #   #     # # # ",
        "##### ####  #     #   # ####  ####  #  ## #####   #       # ##    #     # # # ",
        "#   # #   # #     #   # #     #     #   # #   #   #       # # #   #     #   # ",
        "#   # #   # #   # #   # #     #     #   # #   #   #   #   # #  #  #     #   # ",
        "#   # ####   ###  ####  ##### #      ###  #   #  ###   ###  #   # ##### #   # "}},
    Glyphs{"nopqrstuvwxyz", {
        "#   #  ###  ####   ###  ####   #### ##### #   # #   # #   # #   # #   # ##### ",
        "##  # #   # #   # #   # #   # #       #   #   # #   # #   # #   # #   #     # ",
        "##  # #   # #   # #   # #   # #       #   #   # #   # #   #  # #   # #     #  ",
        "# # # #   # ####  #   # ####   ###    #   #   # #   # # # #   #     #     #   ",
        "#  ## #   # #     # # # # #       #   #   #   #  # #  # # #  # #    #    #    ",
        "#  ## #   # #     #  #  #  #      #   #   #   #  # #  ## ## #   #   #   #     ",
        "#   #  ###  #      ## # #   # ####    #    ###    #   #   # #   #   #   ##### "}}};
// clang-format on

void write_character(Image& image, char character, Point corner) {
  const auto [width, height] = kCharacter;
  for (const auto& [characters, dots] : kFont) {
    const size_t index = characters.find(character);
    for (int i = 0; index != std::string_view::npos && i < width * height; ++i) {
      const Point place{corner.x + i % width * kDotSide, corner.y + i / width * kDotSide};
      if (dots.at(i / width)[index * width + i % width] != ' ')
        image.fill({place, Size::square(kDotSide)}, kTextColour);
    }
  }
}

}  // namespace

int text_width(std::string_view text) {
  return static_cast<int>(text.size()) * kCharacter.width * kDotSide;
}

void write_text(Image& image, std::string_view text, Point corner) {
  for (const char character : lower_case(std::string(text))) {
    write_character(image, character, corner);
    corner.x += kCharacter.width * kDotSide;
  }
}

}  // namespace percepta::media
