#include "runtime/convert.h"

#include <algorithm>

#include "families/towers.h"
#include "formats/gguf_writer.h"
#include "graph/comparison.h"
#include "runtime/compiler.h"

namespace percepta::runtime {
namespace {

namespace fs = std::filesystem;
using families::Tower;
using families::Towers;
using formats::Encoding;
using formats::encoding_named;
using formats::PendingTensor;

const Encoding& encoding_asked(const std::string& type) {
  std::string name = type;
  for (char& c : name) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  if (const Encoding* encoding = encoding_named(name)) return *encoding;
  fail(Fault::kArgument,
       "there is no type '{}'; choose q8_0, q4_0, q4_1, q5_0, q5_1, q2_k to q6_k, f16, bf16 or f32",
       type);
}

/// A patch embedding's rounding is amplified, so it never goes into blocks. A projector's is
/// averaged away by no later layer, so it keeps 8 bits. Rows that are not whole blocks get the
/// narrowest type that fits them and loses no more.
const Encoding* encoding_of_matrix(const std::string& name, int64_t columns,
                                   const Encoding& asked) {
  if (asked.block_values == 1) return &asked;
  if (name.find("patch_embd") != std::string::npos || columns % 32 != 0)
    return encoding_named("F16");
  if (name.find("blk.") == std::string::npos) return encoding_named("Q8_0");
  if (columns % asked.block_values == 0) return &asked;
  const std::map<std::string_view, std::string_view> of_short_blocks{
      {"Q2_K", "Q4_0"}, {"Q3_K", "Q4_0"}, {"Q4_K", "Q5_0"}, {"Q5_K", "Q5_1"}, {"Q6_K", "Q8_0"}};
  return encoding_named(of_short_blocks.at(asked.name));
}

/// What is to be written.
struct Contents {
  const Encoding& asked;
  formats::GgufKeys keys;
  std::vector<PendingTensor> tensors;
  Conversion summary;

  /// Only a matrix, or a stack of experts' matrices, leaves its `usual` encoding.
  PendingTensor& add(const std::string& name, const formats::Shape& shape,
                     const graph::Weight& values, nn::Use use, const Encoding* usual) {
    const Encoding* encoding = usual;
    const bool is_stack = shape.size() == 3 && std::ranges::min(shape) > 1;
    if (use == nn::Use::kProduct && (shape.size() == 2 || is_stack)) {
      encoding = encoding_of_matrix(name, shape.back(), asked);
      ++(encoding == &asked ? summary.narrowed : summary.kept_wider);
    }
    return tensors.emplace_back(
        PendingTensor{name, shape, encoding, values->read, values->columns});
  }
};

/// All its keys and tensors are kept, those of towers that Percepta does not know too.
void gather_gguf(const Towers& towers, const formats::Model& model, const Log& log,
                 Contents& contents) {
  const std::string& path = model.name();
  const formats::Gguf& gguf = model.gguf();
  contents.keys = formats::GgufKeys(gguf);
  nn::Bindings bindings;
  for (const Tower& tower : towers) bindings.merge(nn::Bindings(tower.rows.bindings));
  bool is_requantized = false;
  for (const auto& [name, tensor] : gguf.tensors) {
    if (tensor.encoding == nullptr) {
      fail(Fault::kModel, "{}: {} is in the unsupported {}; start from an f16 file", path, name,
           tensor.type_name);
    }
    const int64_t columns = tensor.shape.empty() ? 1 : std::max<int64_t>(tensor.shape.back(), 1);
    const nn::Use use = bindings.contains(name) ? bindings.at(name).use : nn::Use::kOther;
    PendingTensor& pending =
        contents.add(name, tensor.shape, nn::weight_of(tensor, columns), use, tensor.encoding);
    pending.original = tensor;
    is_requantized |= tensor.encoding->block_values > 1 && pending.encoding != tensor.encoding;
    contents.summary.bytes_before += tensor.bytes();
  }
  if (is_requantized) {
    log(LogLevel::kWarning,
        fmt::format("{} is already quantized, and its error remains; an f16 file would do better",
                    path));
  }
}

void gather_tower(const Tower& tower, families::Export::Place place, const formats::Model& model,
                  Contents& contents) {
  const families::Traits traits = tower.family->traits();
  families::Export gguf(tower.rows.bindings, tower.kind, traits.width / (1 + traits.deepstack),
                        place, contents.keys);
  tower.family->export_to(gguf);
  if (!gguf.has_begun()) {
    fail(Fault::kModel,
         "{}: a {} model has no projector, and so no mmproj form; use the checkpoint as it is",
         model.name(), tower.name);
  }
  const std::string_view part = info_of(tower.kind).processor;
  if (const std::string own = model.processor(part).to_json(); own != model.processor().to_json())
    contents.keys.set(formats::Model::processor_key(part), own);
  if (tower.video && !tower.video->form().settings.empty()) {
    contents.keys.set(formats::Model::processor_key(formats::Model::kVideoPart),
                      tower.video->form().settings);
  }
  for (const auto& [name, tensor] : gguf.tensors()) {
    const bool is_half = tensor.use != nn::Use::kOther && contents.asked.name != "F32";
    contents.add(name, tensor.shape, tensor.values, tensor.use,
                 encoding_named(is_half ? "F16" : "F32"));
  }
  for (const auto& [name, binding] : tower.rows.bindings)
    contents.summary.bytes_before += binding.tensor.bytes();
}

/// An mmproj file has no place for a tower for text.
bool is_exported(const Tower& tower) {
  return tower.family != nullptr && tower.kind != families::TowerKind::kText;
}

void gather_checkpoint(const Towers& towers, const formats::Model& model, const Log& log,
                       Contents& contents) {
  using enum families::Export::Place;
  auto place = std::ranges::count_if(towers, is_exported) == 1 ? kSole : kFirst;
  for (const Tower& tower : towers) {
    if (is_exported(tower)) {
      gather_tower(tower, std::exchange(place, kLater), model, contents);
    } else {
      log(LogLevel::kWarning, fmt::format("{}: its {} tower cannot be converted, and is left out",
                                          model.name(), info_of(tower.kind).name));
    }
  }
  contents.keys.set(std::string(formats::Model::kProcessorKey), model.processor().to_json());
}

/// GGUF has no keys for some settings, and takes them to have their usual values.
void require_same_arithmetic(const Towers& checkpoint, const Towers& converted,
                             const std::string& name) {
  const auto sample_graph = [](const Tower& tower) {
    return graph_of(*tower.family, tower.family->sample_pieces());
  };
  for (const Tower& before : checkpoint) {
    if (!is_exported(before)) continue;
    const auto after = std::ranges::find(converted, before.kind, &Tower::kind);
    if (after == converted.end() || !after->family)
      fail(Fault::kInternal, "{}: Percepta could not read its converted {} tower back", name,
           before.name);
    if (const auto op = graph::first_difference(sample_graph(before), sample_graph(*after))) {
      fail(Fault::kModel,
           "{}: it has an unusual setting, of a '{}' operation, that a GGUF cannot record; use the "
           "checkpoint as it is",
           name, *op);
    }
  }
}

void protect(const fs::path& output, const formats::Model& model) {
  std::error_code ignored;
  if (!fs::exists(output, ignored)) return;
  const auto holds = [&](const auto& entry) {
    return fs::equivalent(output, entry.second.file->path(), ignored);
  };
  if (fs::equivalent(output, model.name(), ignored) ||
      (model.is_gguf() && std::ranges::any_of(model.gguf().tensors, holds)))
    fail(Fault::kArgument, "{}: writing there would destroy the input; choose another name",
         output.string());
  std::string start(formats::kGgufMagic.size(), '\0');
  if (fs::is_regular_file(output)) {
    const File existing = File::for_reading(output);
    if (existing.size() == 0) return;
    existing.read_at(0, std::min<int64_t>(existing.size(), std::ssize(start)), start.data());
  }
  if (start != formats::kGgufMagic)
    fail(Fault::kArgument,
         "{}: this file exists and is not a GGUF, so it is not replaced; choose another name",
         output.string());
}

}  // namespace

Conversion convert(const formats::Model& model, const fs::path& output,
                   const ConvertOptions& options) {
  constexpr int kQuantizationVersion = 2;
  Contents contents{encoding_asked(options.type)};
  protect(output, model);
  const Towers towers = bind_towers(model, options.binding);
  for (const Tower& tower : towers) {
    if (tower.failure && tower.kind != families::TowerKind::kText)
      std::rethrow_exception(tower.failure);
  }
  if (model.is_gguf()) {
    gather_gguf(towers, model, options.binding.log, contents);
  } else {
    gather_checkpoint(towers, model, options.binding.log, contents);
  }
  contents.keys.set("general.file_type", static_cast<int>(contents.asked.file_type));
  contents.keys.set("general.quantization_version", kQuantizationVersion);

  Conversion& summary = contents.summary;
  formats::Distortion total;
  options.progress(0);
  write_file(output, [&](File& file, const fs::path& draft) {
    for (const formats::Distortion& distortion :
         write_gguf(file, contents.keys, contents.tensors, options.threads, options.progress)) {
      // Norms and position tables are stored exactly, and so long that they would hide the error.
      if (distortion.squared_error > 0) total += distortion;
      summary.worst_error = std::max(summary.worst_error, distortion.relative());
    }
    summary.bytes = file.size();
    if (!model.is_gguf())
      require_same_arithmetic(towers, bind_towers(formats::Model::open(draft), options.binding),
                              model.name());
  });
  summary.tensors = std::ssize(contents.tensors);
  summary.error = total.relative();
  return summary;
}

}  // namespace percepta::runtime
