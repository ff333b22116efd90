#include "io/colour.h"

#include <lcms2.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>
#include <vector>

#include "base/lru_cache.h"
#include "io/matrix_shaper.h"

namespace percepta::io {
namespace {

using Profile = std::unique_ptr<void, decltype(&cmsCloseProfile)>;
using Curve = std::unique_ptr<cmsToneCurve, decltype(&cmsFreeToneCurve)>;
using Transform = std::shared_ptr<void>;

constexpr int kBt2020 = 9;
constexpr int kDciP3 = 11;
constexpr int kDisplayP3 = 12;

Profile owned_profile(cmsHPROFILE profile) { return {profile, cmsCloseProfile}; }

Profile open_profile(std::string_view bytes) {
  return owned_profile(cmsOpenProfileFromMem(bytes.data(), static_cast<uint32_t>(bytes.size())));
}

Curve owned_curve(cmsToneCurve* curve) {
  if (curve == nullptr) throw std::bad_alloc();
  return {curve, cmsFreeToneCurve};
}

Curve srgb_curve() {
  constexpr std::array kParameters{2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045};
  return owned_curve(cmsBuildParametricToneCurve(nullptr, 4, kParameters.data()));
}

bool is_wide(int primaries) {
  return primaries == kBt2020 || primaries == kDciP3 || primaries == kDisplayP3;
}

/// The profile has sRGB's curve, unless it `is_linear`.
Profile profile_of_primaries(int primaries, bool is_linear) {
  constexpr cmsCIExyY kD65{0.3127, 0.3290, 1};
  constexpr cmsCIExyYTRIPLE kOf709{{0.64, 0.33, 1}, {0.30, 0.60, 1}, {0.15, 0.06, 1}};
  constexpr cmsCIExyYTRIPLE kOf2020{{0.708, 0.292, 1}, {0.170, 0.797, 1}, {0.131, 0.046, 1}};
  constexpr cmsCIExyYTRIPLE kOfP3{{0.680, 0.320, 1}, {0.265, 0.690, 1}, {0.150, 0.060, 1}};
  const Curve curve = is_linear ? owned_curve(cmsBuildGamma(nullptr, 1)) : srgb_curve();
  std::array curves{curve.get(), curve.get(), curve.get()};
  const cmsCIExyYTRIPLE& corners = primaries == kBt2020 ? kOf2020
                                   : is_wide(primaries) ? kOfP3
                                                        : kOf709;
  return owned_profile(cmsCreateRGBProfile(&kD65, &corners, curves.data()));
}

/// A transform without a cache is safe from several threads.
Transform transform_between(const Profile& from, uint32_t from_format, const Profile& to,
                            uint32_t to_format, uint32_t flags = 0) {
  if (!from || !to) return nullptr;
  cmsHTRANSFORM transform = cmsCreateTransform(from.get(), from_format, to.get(), to_format,
                                               INTENT_PERCEPTUAL, flags | cmsFLAGS_NOCACHE);
  return transform != nullptr ? Transform(transform, cmsDeleteTransform) : nullptr;
}

/// A grey profile reads the first of three equal channels.
Transform transform_to_srgb(const Profile& from, PixelFormat format) {
  if (!from) return nullptr;
  const bool is_grey = cmsGetColorSpace(from.get()) == cmsSigGrayData;
  const uint32_t colours = is_grey ? 1 : kRgb;
  const uint32_t layout = COLORSPACE_SH(is_grey ? PT_GRAY : PT_RGB) | CHANNELS_SH(colours) |
                          EXTRA_SH(format.channels - colours) |
                          BYTES_SH(format.has_16_bits ? 2 : 1);
  return transform_between(from, layout, owned_profile(cmsCreate_sRGBProfile()),
                           format.channels == kRgb ? TYPE_RGB_8 : TYPE_RGBA_8,
                           format.has_16_bits ? cmsFLAGS_NOOPTIMIZE : 0);
}

/// Makers' copies of sRGB differ in their rounding, which saturated colours show most.
bool changes_colours(const Profile& profile) {
  constexpr int kStep = 51;
  constexpr int kLevelsOfGrey = 1;
  constexpr int kLevelsOfColour = 8;
  const Transform transform = transform_to_srgb(profile, {});
  if (!transform) return false;
  const auto moves = [&](int red, int green, int blue, int levels) {
    const media::Colour in{static_cast<uint8_t>(red), static_cast<uint8_t>(green),
                           static_cast<uint8_t>(blue)};
    media::Colour out{};
    cmsDoTransform(transform.get(), in.data(), out.data(), 1);
    return !std::ranges::equal(in, out, [&](int a, int b) { return std::abs(a - b) <= levels; });
  };
  for (int grey = 0; grey < 256; ++grey) {
    if (moves(grey, grey, grey, kLevelsOfGrey)) return true;
  }
  if (cmsGetColorSpace(profile.get()) == cmsSigGrayData) return false;
  for (int red = kStep; red < 256; red += kStep) {
    for (int green = kStep; green < 256; green += kStep) {
      for (int blue = kStep; blue < 256; blue += kStep) {
        if (moves(red, green, blue, kLevelsOfColour)) return true;
      }
    }
  }
  return false;
}

/// Returns null unless the profile is RGB curves and a matrix. Little CMS computes the tables.
std::shared_ptr<const MatrixShaper> shaper_to_srgb(const Profile& from) {
  if (cmsGetColorSpace(from.get()) != cmsSigRgbData || cmsIsMatrixShaper(from.get()) == 0 ||
      cmsIsCLUT(from.get(), INTENT_PERCEPTUAL, LCMS_USED_AS_INPUT) != 0 ||
      cmsIsTag(from.get(), cmsSigDToB0Tag) != 0)
    return nullptr;
  const Profile linear = profile_of_primaries(1, true);
  const Transform to_light = transform_between(from, TYPE_RGB_FLT, linear, TYPE_RGB_FLT);
  if (!to_light) return nullptr;
  MatrixShaper::Contributions light{};
  for (int channel = 0; channel < kRgb; ++channel) {
    for (int level = 0; level < MatrixShaper::kLevels; ++level)
      light[channel][level][channel] = static_cast<float>(level) / (MatrixShaper::kLevels - 1);
  }
  cmsDoTransform(to_light.get(), light.data(), light.data(), kRgb * MatrixShaper::kLevels);
  // Each channel's light includes black's, which a pixel has only once.
  const std::array black = light[0][0];
  for (int channel = 1; channel < kRgb; ++channel) {
    for (auto& level : light[channel])
      std::ranges::transform(level, black, level.begin(), std::minus{});
  }

  const Curve decoding = srgb_curve();
  const Curve encoding = owned_curve(cmsReverseToneCurve(decoding.get()));
  std::array<uint8_t, MatrixShaper::kSteps + 1> levels{};
  for (int step = 0; step <= MatrixShaper::kSteps; ++step) {
    const float share = static_cast<float>(step) / MatrixShaper::kSteps;
    levels[step] = std::lround(255 * cmsEvalToneCurveFloat(encoding.get(), share));
  }
  return MatrixShaper::make(light, levels);
}

media::ColourConversion conversion_to_srgb(const Profile& from, PixelFormat format) {
  const Transform transform = transform_to_srgb(from, format);
  if (!transform) return nullptr;
  if (format.channels == kRgb && !format.has_16_bits) {
    if (const auto shaper = shaper_to_srgb(from))
      return std::bind_front(&MatrixShaper::convert, shaper);
  }
  return [transform, format](const uint8_t* in, uint8_t* out, int count) {
    cmsDoTransform(transform.get(), in, out, count);
    if (format.channels == kRgb) return;
    const int64_t bytes = format.has_16_bits ? 2 : 1;
    for (int64_t end = format.channels; end <= int64_t{count} * format.channels;
         end += format.channels)
      out[end - 1] = in[end * bytes - 1];  // This is the alpha's high byte.
  };
}

/// Making a conversion takes milliseconds, and a library's photos share a few profiles.
media::ColourConversion remembered(std::string name, PixelFormat format,
                                   const std::function<media::ColourConversion()>& make) {
  constexpr int64_t kBytesOfAConversion = 1 << 18;
  // The cache is never destroyed, since threads may still decode while the process exits.
  static auto& cache = *new LruCache<std::tuple<std::string, int, bool>, media::ColourConversion>(
      32 * kBytesOfAConversion);
  const int64_t bytes = kBytesOfAConversion + 3 * std::ssize(name);
  const std::tuple key{std::move(name), format.channels, format.has_16_bits};
  if (const auto known = cache.find(key)) return *known;
  return *cache.keep(key, std::make_shared<const media::ColourConversion>(make()), bytes);
}

}  // namespace

media::ColourConversion conversion_from_profile(std::string_view profile, PixelFormat format) {
  if (profile.empty()) return nullptr;
  return remembered(std::string(profile), format, [&] {
    const Profile opened = open_profile(profile);
    return changes_colours(opened) ? conversion_to_srgb(opened, format) : nullptr;
  });
}

media::ColourConversion conversion_from_primaries(int primaries, PixelFormat format) {
  if (!is_wide(primaries)) return nullptr;
  return remembered(std::to_string(primaries), format, [&] {
    return conversion_to_srgb(profile_of_primaries(primaries, false), format);
  });
}

ImageView convert_lines(const media::ColourConversion& convert, ImageView pixels, int channels,
                        std::vector<uint8_t>& storage) {
  const auto [width, height] = pixels.size;
  const int64_t line = int64_t{width} * channels;
  storage.resize(line * height);
  for (int y = 0; y < height; ++y) convert(pixels.at(0, y), &storage[y * line], width);
  return {storage.data(), pixels.size, line};
}

bool is_linear_profile(std::string_view profile) {
  constexpr int kHalfLight = 188;  // In sRGB.
  const media::ColourConversion convert = conversion_from_profile(profile);
  media::Colour middle{128, 128, 128};
  if (convert) convert(middle.data(), middle.data(), 1);
  return middle[1] > kHalfLight - 20;
}

std::optional<Cicp> hdr_coding_of_profile(std::string_view profile) {
  constexpr uint32_t kCicpTag = 0x63696370;
  const Profile opened = open_profile(profile);
  if (!opened) return std::nullopt;
  // The tag has its type, four zeros, and then the primaries and the transfer.
  std::array<uint8_t, 12> tag{};
  cmsReadRawTag(opened.get(), static_cast<cmsTagSignature>(kCicpTag), tag.data(), tag.size());
  if (const Cicp coding{tag[8], tag[9]}; coding.is_hdr()) return coding;
  // libjxl before 0.8 writes no such tag, but a name such as RGB_D65_202_Rel_PeQ.
  std::array<char, 32> text{};
  cmsGetProfileInfoASCII(opened.get(), cmsInfoDescription, "en", "US", text.data(), text.size());
  const std::string_view name = text.data();
  if (!name.starts_with("RGB_") || !(name.ends_with("_PeQ") || name.ends_with("_HLG")))
    return std::nullopt;
  const auto has = [&](const char* part) { return name.find(part) != std::string_view::npos; };
  return Cicp{has("_202_")   ? kBt2020
              : has("_DCI_") ? kDisplayP3
                             : 1,
              has("_PeQ") ? Cicp::kPq : Cicp::kHlg};
}

PrimaryMatrix matrix_of_primaries(int primaries) {
  constexpr PrimaryMatrix kIdentity{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
  const Transform transform = transform_between(profile_of_primaries(primaries, true), TYPE_RGB_FLT,
                                                profile_of_primaries(1, true), TYPE_RGB_FLT);
  if (!transform) throw std::bad_alloc();
  PrimaryMatrix matrix{};
  cmsDoTransform(transform.get(), kIdentity.data(), matrix.data(), kRgb);
  return matrix;
}

}  // namespace percepta::io
