#include "formats/safetensors.h"

#include <nlohmann/json.hpp>

#include "base/bytes.h"
#include "base/error.h"
#include "formats/impostor.h"

namespace percepta::formats {
namespace {

/// With -1 for whatever is no sane size.
Shape integers_of(const nlohmann::json& list) {
  Shape integers;
  for (const nlohmann::json& item : list.get_ref<const nlohmann::json::array_t&>()) {
    const bool is_size = item.is_number_unsigned() && item.get<uint64_t>() < uint64_t{1} << 56U;
    integers.push_back(is_size ? item.get<int64_t>() : -1);
  }
  return integers;
}

}  // namespace

Tensors read_safetensors(const std::shared_ptr<const File>& file, MetadataLimit limit) {
  constexpr int64_t kLongestHeader = 100'000'000;  // The format's own limit.
  const std::filesystem::path& path = file->path();
  int64_t header_bytes = 0;
  if (file->size() >= 8) file->read_at(0, 8, &header_bytes);
  if (header_bytes <= 0 || header_bytes > kLongestHeader) {
    refuse_impostor(*file);
    fail(Fault::kModel, "{}: not a safetensors file; download it again", path.string());
  }
  const int64_t data = 8 + header_bytes;
  if (data > file->size()) {
    fail(Fault::kModel, "{}: the file is truncated inside its header; download it again",
         path.string());
  }
  if (header_bytes > limit.bytes) limit.refuse(path);
  std::string text(header_bytes, '\0');
  file->read_at(8, header_bytes, text.data());

  const auto damaged = [&](std::string_view where) {
    fail(Fault::kModel, "{}: {} is damaged; download the file again", path.string(), where);
  };
  Tensors tensors;
  try {
    const nlohmann::json header = nlohmann::json::parse(text);
    for (const auto& [name, entry] : header.get_ref<const nlohmann::json::object_t&>()) {
      if (name == "__metadata__") continue;
      const Shape offsets = integers_of(entry.at("data_offsets"));
      if (offsets.size() != 2 || offsets[0] < 0 || offsets[1] < offsets[0])
        damaged("the entry of " + name);
      const auto dtype = entry.at("dtype").get<std::string>();
      const Tensor tensor{.name = name,
                          .shape = integers_of(entry.at("shape")),
                          .encoding = encoding_of_dtype(dtype),
                          .type_name = dtype,
                          .file = file,
                          .offset = data + offsets[0]};
      tensor.validate();
      if (tensor.encoding != nullptr && tensor.bytes() != offsets[1] - offsets[0]) {
        damaged("the entry of " + name);
      }
      tensors.emplace(name, tensor);
    }
  } catch (const nlohmann::json::exception&) {
    damaged("the header");
  }
  validate(tensors);
  return tensors;
}

void write_safetensors(const std::filesystem::path& path, const float* values, int64_t rows,
                       int64_t width) {
  const std::string_view data = as_chars(std::span(values, rows * width));
  const std::string header =
      fmt::format(R"({{"rows":{{"dtype":"F32","shape":[{},{}],"data_offsets":[0,{}]}}}})", rows,
                  width, data.size());
  constexpr std::string_view kLength("\x78\0\0\0\0\0\0\0",
                                     8);  // 120, so that the values start at 128.
  write_file(path, {kLength, fmt::format("{:120}", header), data});
}

}  // namespace percepta::formats
