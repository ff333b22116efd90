// A fixture's model, changed as a fuzzer's bytes say. Changing the file's bytes instead would
// seldom get past the reader, which has fuzzers of its own.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <nlohmann/json.hpp>
#include <random>
#include <regex>
#include <set>

#include "base/numbers.h"
#include "formats/gguf.h"
#include "formats/model.h"
#include "formats/safetensors.h"
#include "harness.h"

namespace percepta::fuzz {

using nlohmann::json;

template <class List>
auto& pick(FuzzedDataProvider& bytes, List& list) {
  return *std::next(list.begin(), bytes.ConsumeIntegralInRange<size_t>(0, list.size() - 1));
}

class Mutant {
 public:
  /// Of a fixture's mmproj.gguf or hf folder.
  explicit Mutant(const fs::path& path) : is_gguf_(path.extension() == ".gguf"), path_(path) {
    const formats::Model model = formats::Model::open(path);
    settings_ = {{"model", json::parse(model.settings().to_json())},
                 {"processor", json::parse(model.processor().to_json())}};
    settings_["model"].erase(formats::Model::kProcessorKey);
    tensors_ = is_gguf_ ? model.gguf().tensors
                        : formats::read_safetensors(
                              formats::open_model_file(path / "model.safetensors"), {});
    words_ = std::make_shared<std::set<std::string>>(words_of(path.parent_path().filename()));
  }

  void mutate(FuzzedDataProvider& bytes) {
    if (tensors_.empty()) return;
    switch (bytes.ConsumeIntegralInRange(0, 9)) {
      case 0:
      case 1:
        return resize_everywhere(bytes);
      case 2:
        return change_tensor(bytes);
      case 3:
      case 4:
      case 5:
        return add_setting(bytes);
      default:
        return change_setting(bytes);
    }
  }

  formats::Model model() const {
    formats::validate(tensors_);
    json settings = settings_["model"];
    const std::string processor = settings_["processor"].dump();
    if (is_gguf_) {
      if (processor != "{}") settings[formats::Model::kProcessorKey] = processor;
      return {"mutant", {settings, "mutant"}, tensors_, nullptr, {}};
    }
    const auto files = [=, folder = path_](const std::string& name) {
      if (name == "preprocessor_config.json") return formats::open_model_file(put(name, processor));
      return name.starts_with("tokenizer") ? formats::files_in(folder)(name) : nullptr;
    };
    return {"mutant", {settings, "mutant"}, tensors_, files, {}};
  }

 private:
  /// The words in quotes in the family's source, among which are all the settings that it reads.
  static std::set<std::string> words_of(std::string family) {
    const auto add_words = [](const fs::path& path, std::set<std::string>& words) {
      static const std::regex kQuoted("\"([a-z][a-z0-9_.]*)\"");
      const std::string text = read_file(path);
      for (std::sregex_iterator match(text.begin(), text.end(), kQuoted), end; match != end;
           ++match)
        words.insert((*match)[1]);
    };
    static const std::set<std::string> kCommon = [&] {
      std::set<std::string> words;
      for (const auto& entry : fs::directory_iterator(ROOT "/src/families/parts"))
        add_words(entry.path(), words);
      return words;
    }();
    std::erase(family, '.');
    std::ranges::replace(family, '-', '_');
    std::set<std::string> words = kCommon;
    for (const auto& entry : fs::recursive_directory_iterator(ROOT "/src/families")) {
      if (entry.path().stem() == family) add_words(entry.path(), words);
    }
    return words;
  }

  /// Holds the values of any tensor that has changed.
  static const std::shared_ptr<const File>& noise() {
    static const auto kFile = [] {
      std::vector<float> values(size_t{1} << 22U);
      std::minstd_rand random;
      for (float& value : values) value = std::uniform_real_distribution(-0.1F, 0.1F)(random);
      return std::make_shared<const File>(File::for_reading(put(
          "noise", {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)})));
    }();
    return kFile;
  }

  static int64_t integer(FuzzedDataProvider& bytes) {
    const int64_t small = bytes.ConsumeIntegralInRange(0, 40);
    switch (bytes.ConsumeIntegralInRange(0, 5)) {
      case 0:
        return -small;
      case 1:
        return (int64_t{1} << small) + bytes.ConsumeIntegralInRange(-1, 1);
      case 2:
        return bytes.ConsumeIntegralInRange(0, 1 << 11);
      default:
        return small;
    }
  }

  json value(FuzzedDataProvider& bytes, int depth = 0) const {
    switch (bytes.ConsumeIntegralInRange(0, 9)) {
      case 0:
        return nullptr;
      case 1:
        return bytes.ConsumeBool();
      case 2:
        return pick(bytes, *words_);
      case 3:
        return std::ldexp(bytes.ConsumeIntegral<int8_t>(), 2 * bytes.ConsumeIntegral<int8_t>());
      case 4: {
        json list = json::array();
        for (int left = depth < 2 ? bytes.ConsumeIntegralInRange(0, 4) : 0; left > 0; --left)
          list.push_back(value(bytes, depth + 1));
        return list;
      }
      default:
        return integer(bytes);
    }
  }

  static void collect(json& parent, std::vector<json*>& all) {
    for (json& child : parent) {
      all.push_back(&child);
      if (child.is_structured()) collect(child, all);
    }
  }

  std::vector<json*> all_settings() {
    std::vector<json*> all;
    for (json& file : settings_) collect(file, all);
    return all;
  }

  void change_setting(FuzzedDataProvider& bytes) {
    std::vector<json*> all = all_settings();
    json& setting = *pick(bytes, all);
    setting = setting.is_boolean() ? json(!setting.get<bool>()) : value(bytes);
  }

  void add_setting(FuzzedDataProvider& bytes) {
    const std::string& key = pick(bytes, *words_);
    const json chosen = value(bytes);
    settings_["processor"][key] = chosen;
    json& model = settings_["model"];
    model[key] = chosen;
    for (const char* tower : {"vision", "audio"}) {
      model[fmt::format("clip.{}.{}", tower, key)] = chosen;
      const auto section = model.find(fmt::format("{}_config", tower));
      if (section != model.end() && section->is_object()) (*section)[key] = chosen;
    }
  }

  void refill() {
    for (auto& [name, tensor] : tensors_)
      tensor = {name, tensor.shape, formats::encoding_named("F32"), "F32", noise()};
  }

  /// Changes a size and its usual multiples in settings and tensors alike, so that the model loads.
  void resize_everywhere(FuzzedDataProvider& bytes) {
    formats::Shape& shape = pick(bytes, tensors_).second.shape;
    if (shape.empty()) return;
    const int64_t from = pick(bytes, shape);
    const int64_t to = bytes.ConsumeIntegralInRange(0, 160);
    const uint32_t factors = bytes.ConsumeIntegral<uint16_t>() | 1U;
    const auto resized = [&](int64_t size) {
      for (uint32_t factor = 1; factor <= 16; ++factor) {
        if ((factors >> (factor - 1) & 1U) != 0 && size == from * factor) return to * factor;
      }
      return size;
    };
    for (auto& [name, tensor] : tensors_)
      std::ranges::transform(tensor.shape, tensor.shape.begin(), resized);
    for (json* setting : all_settings()) {
      if (setting->is_number_integer()) *setting = resized(setting->get<int64_t>());
    }
    refill();
  }

  void change_tensor(FuzzedDataProvider& bytes) {
    formats::Tensor& tensor = pick(bytes, tensors_).second;
    formats::Shape& shape = tensor.shape;
    const int action = bytes.ConsumeIntegralInRange(0, 4);
    if (action == 0) {
      // With its whole layer, since some layers are optional.
      const std::string layer = tensor.name.substr(0, tensor.name.rfind('.'));
      std::erase_if(tensors_, [&](const auto& entry) { return entry.first.starts_with(layer); });
    } else if (action == 1) {
      tensors_.erase(std::string(tensor.name));
    } else if (action == 2 || shape.empty()) {
      shape.insert(shape.begin() + bytes.ConsumeIntegralInRange<int64_t>(0, std::ssize(shape)), 1);
    } else if (action == 3) {
      std::swap(pick(bytes, shape), shape.back());
    } else {
      const int64_t length = integer(bytes);
      pick(bytes, shape) = length;
    }
    refill();
  }

  bool is_gguf_;
  fs::path path_;
  json settings_;
  formats::Tensors tensors_;
  std::shared_ptr<const std::set<std::string>> words_;
};

}  // namespace percepta::fuzz
