// A photo that is resized a strip at a time must give the pixels of the whole one.
#include <gtest/gtest.h>

#include <random>

#include "media/line_resizer.h"
#include "media/recipe.h"

namespace percepta::media {
namespace {

Image noise(Size size, std::mt19937& random) {
  Image image(size);
  std::generate_n(image.at(0, 0), size.area() * kRgb, [&] { return random(); });
  return image;
}

std::string bytes_of(ImageView pixels) {
  std::string bytes;
  for (int y = 0; y < pixels.size.height; ++y)
    bytes.append(pixels.at(0, y), pixels.at(pixels.size.width, y));
  return bytes;
}

TEST(Streaming, AnyResizeOfAnyOrientationIsThatOfTheUprightPicture) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
  for (int trial = 0; trial < 400; ++trial) {
    const Image stored = noise({up_to(120), up_to(300)}, random);
    const Orientation turn = Orientation::of_exif(1 + trial % 8);
    const Image upright = turn(stored.view());
    const Size size{up_to(70), up_to(70)};
    const Point corner{up_to(size.width) - 1, up_to(size.height) - 1};
    const Rect window{corner, {up_to(size.width - corner.x), up_to(size.height - corner.y)}};
    const auto filter = static_cast<Filter>(up_to(3) - 1);
    const auto library = static_cast<ResizeLibrary>(up_to(2) - 1);
    const ResizeSource source{upright.view()};

    LineResizer resizer(stored.size(), turn,
                        {{upright.size().width, source.across, size.width},
                         corner.x,
                         window.size.width,
                         filter,
                         library},
                        {{upright.size().height, source.down, size.height},
                         corner.y,
                         window.size.height,
                         filter,
                         library});
    const int threads = up_to(3);
    PictureReader(Image::copy_of(stored.view())).read_strips(up_to(40), [&](ImageView strip) {
      resizer.add(strip, threads);
    });
    ASSERT_TRUE(bytes_of(std::move(resizer).finish(threads).view()) ==
                bytes_of(resize(source, size, filter, library, window, 1).view()))
        << trial;
  }
}

TEST(Streaming, ARecipeGivesTheSamePiecesFromAReducedPictureToo) {
  std::mt19937 random(1);
  for (int exif = 1; exif <= 8; ++exif) {
    const int factor = 1 + exif % 2;
    const Orientation turn = Orientation::of_exif(exif);
    const Image stored = noise({901, 700}, random);
    Recipe recipe(turn({stored.size().width * factor + factor - 1, stored.size().height * factor}));
    const Canvas large = recipe.resize(recipe.original(), {300, 200}, Filter::kLanczos);
    recipe.add_tiles(large, {100, 100});
    recipe.add(recipe.resize(large, {50, 50}, Filter::kBicubic));
    recipe.add(recipe.resize(recipe.original().crop({{31, 77}, {600, 500}}), {90, 80},
                             Filter::kBilinear, {{5, 9}, {64, 64}}));
    ASSERT_TRUE(recipe.streams(factor));

    const Reduction reduction{factor, {factor - 1, 0}};
    PictureReader reader(Image::copy_of(stored.view()), turn);
    const Prepared streamed = recipe.run(reader, 2, reduction);
    const Prepared whole = recipe.run(turn(stored.view()).view(), 2, reduction);
    ASSERT_EQ(streamed.pieces.size(), whole.pieces.size());
    for (size_t i = 0; i < whole.pieces.size(); ++i) {
      ASSERT_TRUE(bytes_of(std::get<ImageView>(streamed.pieces[i])) ==
                  bytes_of(std::get<ImageView>(whole.pieces[i])))
          << exif << ", piece " << i;
    }
  }
}

}  // namespace
}  // namespace percepta::media
