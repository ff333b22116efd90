#include "families/importers/translation.h"

#include <algorithm>

#include "families/parts/processor.h"

namespace percepta::families {
namespace {

using formats::Tensor;

/// A tensor of floats that `read` computes from the first value asked for.
Tensor view_of(const Tensor& original, std::string name, formats::Shape shape,
               const std::function<void(int64_t first, int64_t count, float* out)>& read) {
  constexpr int64_t kBytes = sizeof(float);
  Tensor view{std::move(name), std::move(shape), formats::encoding_of_dtype("F32"), "F32"};
  view.file = std::make_shared<const File>(File::remote(
      original.file->path(), view.bytes(), [read](int64_t offset, int64_t count, void* out) {
        std::vector<float> values(count / kBytes);
        read(offset / kBytes, std::ssize(values), values.data());
        std::ranges::copy(std::as_bytes(std::span(values)), static_cast<std::byte*>(out));
      }));
  return view;
}

/// Null unless it can be read. Binding reports what is wrong with any other.
const Tensor* find_readable(const formats::Tensors& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) return nullptr;
  const Tensor& tensor = found->second;
  return tensor.encoding != nullptr && !tensor.shape.empty() && tensor.size() > 0 ? &tensor
                                                                                  : nullptr;
}

}  // namespace

std::optional<std::string> renamed(std::string name, const Renames& renames) {
  const auto start = std::ranges::find_if(renames, [&](const auto& rename) {
    return !rename.first.starts_with('.') && name.starts_with(rename.first);
  });
  if (start == renames.end()) return std::nullopt;
  name.replace(0, start->first.size(), start->second);
  for (const auto& [own, of_checkpoint] : renames) {
    const size_t at = own.starts_with('.') ? name.find(own) : std::string::npos;
    if (at != std::string::npos) name.replace(at, own.size(), of_checkpoint);
  }
  return name;
}

void Translation::take_tensors(const formats::Model& model, const Renames& renames) {
  for (const std::string& own_name : model.tensor_names()) {
    const std::optional<std::string> name = renamed(own_name, renames);
    const Tensor* const own = name ? model.find_tensor(own_name) : nullptr;
    if (own == nullptr) continue;
    Tensor& tensor = tensors[*name] = *own;
    tensor.name = *name;
  }
}

void Translation::transpose(const std::string& name) {
  const Tensor* const found = find_readable(tensors, name);
  if (found == nullptr || found->shape.size() != 2) return;
  const auto read = [stored = *found](int64_t first, int64_t count, float* out) {
    // A row of the result is a column of the stored matrix.
    const int64_t rows = stored.shape[0];
    const int64_t first_column = first / rows;
    std::vector<float> part((first + count + rows - 1) / rows - first_column);
    for (int64_t row = 0; row < rows; ++row) {
      stored.read(row * stored.shape[1] + first_column, std::ssize(part), part.data());
      for (int64_t i = 0; i < std::ssize(part); ++i) {
        const int64_t at = (first_column + i) * rows + row - first;
        if (at >= 0 && at < count) out[at] = part[i];
      }
    }
  };
  tensors[name] = view_of(*found, name, {found->shape[1], found->shape[0]}, read);
}

void Translation::stack(const std::string& first, const std::string& second,
                        const std::string& name) {
  const Tensor* const top = find_readable(tensors, first);
  const Tensor* const bottom = find_readable(tensors, second);
  if (top == nullptr || bottom == nullptr ||
      !std::ranges::equal(std::span(top->shape).subspan(1), std::span(bottom->shape).subspan(1)))
    return;
  const auto read = [upper = *top, lower = *bottom](int64_t from, int64_t count, float* out) {
    const int64_t of_upper = std::clamp<int64_t>(upper.size() - from, 0, count);
    upper.read(from, of_upper, out);
    lower.read(from + of_upper - upper.size(), count - of_upper, out + of_upper);
  };
  formats::Shape shape = top->shape;
  shape[0] += bottom->shape[0];
  tensors[name] = view_of(*top, name, shape, read);
  tensors.erase(first);
  tensors.erase(second);
}

formats::Model Translation::finish(const formats::Model& original) && {
  const formats::FileSource no_files = [](const std::string& /*name*/) { return nullptr; };
  return {original.name(),           {config, original.name()},
          std::move(tensors),        original.is_gguf() ? no_files : original.files(),
          original.metadata_limit(), formats::Settings(processor, original.name())};
}

nlohmann::json processor_for(const Transforms& transforms, const formats::Settings& settings) {
  constexpr int kBilinear = 2;
  constexpr int kBicubic = 3;
  const std::string filter = settings.text("interpolation", "bicubic");
  if (filter != "bilinear" && filter != "bicubic")
    settings.reject("interpolation", "only bilinear and bicubic are implemented");
  const auto channels = [&](const char* key, const std::array<float, kRgb>& usual) {
    return settings.has(key) ? nlohmann::json(settings.reals(key)) : nlohmann::json(usual);
  };
  const int resized = transforms.resized_side;
  return {{"size", transforms.is_squashed ? nlohmann::json{{"width", resized}, {"height", resized}}
                                          : nlohmann::json{{"shortest_edge", resized}}},
          {"do_center_crop", true},
          {"crop_size", transforms.side},
          {kRoundsCropOffset, true},
          {"resample", filter == "bilinear" ? kBilinear : kBicubic},
          {"image_mean", channels("mean", kClipStatistics.mean)},
          {"image_std", channels("std", kClipStatistics.deviation)}};
}

void require_known_keys(const formats::Settings& settings, std::string_view section,
                        std::span<const std::string_view> known) {
  if (!settings.has(section)) return;
  const formats::Settings members = settings.section(section);
  for (const std::string& key : settings.keys(section)) {
    if (members.has(key) && std::ranges::find(known, key) == known.end())
      members.reject(key, "that setting is not implemented");
  }
}

}  // namespace percepta::families
