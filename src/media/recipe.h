#pragma once

#include <variant>
#include <vector>

#include "media/picture_reader.h"
#include "media/prepared.h"
#include "media/resize.h"

namespace percepta::media {

/// A part of the original picture, in its pixels. Padding makes it reach outside.
struct Region {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;

  /// The part that `window` covers when this region is divided into `whole` cells.
  Region part(Rect window, Size whole) const;
};

/// The original picture or something made from it.
struct Canvas {
  int step = 0;
  Rect window;  ///< Of the step's result.
  Region region;

  Size size() const { return window.size; }
  Canvas crop(Rect inner) const;
};

enum class Role { kWhole, kTile, kOverview };

/// The part of a canvas that becomes one of the tower's pieces.
struct Cutout {
  Canvas canvas;
  Role role = Role::kWhole;
  Point tile;  ///< Its column and row among the tiles.

  Size size() const { return canvas.size(); }
};

/// How a picture that was decoded smaller lies on the whole one.
struct Reduction {
  int factor = 1;
  Point origin;  ///< Where its first pixel starts, in the whole one's pixels.
};

/// How a picture of one size becomes a tower's pieces. A family only writes the steps down, so an
/// input is planned without a pixel being touched.
class Recipe {
 public:
  explicit Recipe(Size picture);

  /// Chooses the library that the 8-bit resizes reproduce, which is otherwise Pillow.
  void resize_like(ResizeLibrary library) { library_ = library; }

  Canvas original() const;
  Canvas resize(const Canvas& from, Size size, Filter filter);
  /// Resizes and crops, computing only the window.
  Canvas resize(const Canvas& from, Size size, Filter filter, Rect window);
  /// Resizes and normalises in floats. Pieces may be cut from the result, but no step may follow.
  Canvas resize_unrounded(const Canvas& from, Size size, Filter filter,
                          const Normalization& normalization);
  /// The same for padding to the right and below with a `level` that no byte has.
  Canvas pad_unrounded(const Canvas& from, Size size, float level,
                       const Normalization& normalization);
  /// Lays `from` at `corner` on a background of `size`.
  Canvas pad(const Canvas& from, Size size, Point corner, Colour background);
  /// The same in the middle, the corner rounded down.
  Canvas pad_centred(const Canvas& from, Size size, Colour background);

  void add(const Canvas& canvas, Role role = Role::kWhole, Point tile = {});
  /// Cuts `canvas` into tiles, row by row.
  void add_tiles(const Canvas& canvas, Size tile);
  /// For a tower in which the tiles attend to each other: they stay one piece.
  void add_joined_tiles(const Canvas& canvas, int tile) {
    add(canvas);
    tiles_ = canvas.size() / tile;
  }

  Size picture() const { return picture_; }
  const std::vector<Cutout>& cutouts() const { return cutouts_; }
  /// Columns and rows of tiles; empty if there are none.
  Size tiles() const { return tiles_; }
  /// At least what `run` allocates.
  int64_t bytes() const { return bytes_; }
  /// What the result of `run_detached` holds.
  int64_t bytes_kept() const;

  /// The least by which a side of the picture has shrunk when it first gets a new size. It is 1 if
  /// some piece keeps the picture's scale.
  double least_shrinking() const;

  /// Whether a picture that is read goes through the resizes a strip at a time, so that the recipe
  /// never holds it whole. That is so for a large one which is only shrunk.
  bool streams(int reduction_factor) const;

  /// The result may point into `picture`.
  /// A reduction's factor must be at most `least_shrinking()`.
  Prepared run(ImageView picture, int threads, Reduction reduction = {}) const {
    return run_steps(picture, {}, threads, reduction, nullptr);
  }
  /// A large picture that shrinks has its colours converted afterwards, since converting all of a
  /// photo takes as long as decoding it.
  Prepared run(PictureReader& picture, int threads, Reduction reduction = {}) const;
  /// The result has a copy of `picture` if it needs one.
  Prepared run_detached(ImageView picture, int threads) const;

 private:
  struct Resize {
    Size size;
    Filter filter;
    Rect window;
  };
  struct UnroundedResize {
    Size size;
    Filter filter;
    Normalization normalization;
  };
  struct Pad {
    Size size;
    Point corner;
    Colour background;
  };
  struct UnroundedPad {
    Size size;
    float level;
    Normalization normalization;

    std::vector<float> operator()(ImageView from) const;
  };
  struct Step {
    Canvas from;
    std::variant<Resize, UnroundedResize, Pad, UnroundedPad> action;
    Size size;
  };

  Canvas append(Step step, Size size, Region region);
  /// Returns the result of each step that reads the picture, and empty images for the others.
  std::vector<Image> resize_strips(const PictureReader& picture, int threads,
                                   Reduction reduction) const;
  /// `resized` is empty, or has those results in place of `picture`. `convert` is applied to each
  /// result of resizing the picture.
  Prepared run_steps(ImageView picture, std::vector<Image> resized, int threads,
                     Reduction reduction, const ColourConversion& convert) const;
  bool has_cutout_of(int step) const;
  /// Whether a step's result is the picture, or that with padding.
  bool keeps_scale(int step) const;

  Size picture_;
  ResizeLibrary library_ = ResizeLibrary::kPillow;
  std::vector<Step> steps_;
  std::vector<Cutout> cutouts_;
  Size tiles_;
  int64_t bytes_ = 0;
};

}  // namespace percepta::media
