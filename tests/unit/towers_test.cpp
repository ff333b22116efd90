// A checkpoint of two towers, which are bound, identified and converted apart.
#include <gmock/gmock.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "formats/safetensors.h"
#include "runtime/convert.h"
#include "runtime/identity.h"

namespace percepta::families {

namespace qwen2_vl {
extern const Entry kEntry;
}
namespace qwen2_audio {
extern const Entry kEntry;
}

namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::HasSubstr;
using testing::ThrowsMessage;

json json_of(const std::string& file) { return json::parse(read_file(FIXTURES "/" + file)); }

bool is_omni(const Source& source) { return source.is_checkpoint("omni"); }

/// The family, made to know the joint checkpoint too.
template <const Entry* kFamily>
const Entry* for_omni() {
  static const Entry kEntry{
      kFamily->name, kFamily->kind,
      [](const Source& source) { return is_omni(source) || kFamily->matches(source); },
      kFamily->make};
  return &kEntry;
}

class TwoTowers : public testing::Test {
 protected:
  TwoTowers() {
    fs::create_directories(folder_);
    json processor{{"image_processor", json_of("qwen2-vl/hf/preprocessor_config.json")},
                   {"feature_extractor", json_of("qwen2-audio/hf/preprocessor_config.json")}};
    write_file(folder_ / "processor_config.json", {processor.dump()});
    for (const std::string family : {"qwen2-vl", "qwen2-audio"})
      tensors_.merge(formats::read_safetensors(
          formats::open_model_file(FIXTURES "/" + family + "/hf/model.safetensors"), {}));
  }
  ~TwoTowers() override {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  formats::Model model() const {
    const json config{{"model_type", "omni"},
                      {"vision_config", json_of("qwen2-vl/hf/config.json")["vision_config"]},
                      {"audio_config", json_of("qwen2-audio/hf/config.json")["audio_config"]}};
    return {"omni", {config, "config.json"}, tensors_, formats::files_in(folder_), {}};
  }

  uint64_t fingerprint(TowerKind kind, const std::vector<Registered>& families) const {
    const runtime::Encoder encoder(model(), {.device = "reference", .families = families});
    return runtime::identity_of(*encoder.tower(kind), {}, false).fingerprint();
  }

  /// Under another name.
  void copy_tensor(const std::string& from, const std::string& to) {
    formats::Tensor& copy = tensors_[to] = tensors_.at(from);
    copy.name = to;
  }
  const fs::path& folder() const { return folder_; }

 private:
  fs::path folder_ = fs::temp_directory_path() / fmt::format("percepta-towers-{}", ::getpid());
  formats::Tensors tensors_;
};

TEST_F(TwoTowers, ATowersIdentityDoesNotDependOnTheOther) {
  const std::vector<Registered> both{{for_omni<&qwen2_vl::kEntry>()},
                                     {for_omni<&qwen2_audio::kEntry>()}};
  const uint64_t vision = fingerprint(TowerKind::kVision, {both.front()});
  const uint64_t audio = fingerprint(TowerKind::kAudio, both);
  EXPECT_EQ(fingerprint(TowerKind::kVision, both), vision);

  copy_tensor("audio_tower.layers.0.fc1.bias", "audio_tower.layers.1.fc1.bias");
  EXPECT_EQ(fingerprint(TowerKind::kVision, both), vision);
  EXPECT_NE(fingerprint(TowerKind::kAudio, both), audio);
}

TEST_F(TwoTowers, AnUnusedTensorIsRefusedUnlessItIsAllowed) {
  copy_tensor("audio_tower.conv1.bias", "audio_tower.conv3.bias");
  std::vector<std::string> warnings;
  const auto bind = [&](bool allows_unused) {
    const std::array families{Registered{for_omni<&qwen2_vl::kEntry>()},
                              Registered{for_omni<&qwen2_audio::kEntry>()}};
    const Log log = [&](LogLevel, const std::string& message) { warnings.push_back(message); };
    bind_towers(model(), {log, allows_unused, families});
  };
  const auto names_it =
      HasSubstr("a qwen2-audio model does not use its tensor audio_tower.conv3.bias");
  EXPECT_THAT([&] { bind(false); }, ThrowsMessage<Failure>(names_it));
  bind(true);
  EXPECT_THAT(warnings, testing::ElementsAre(names_it));
}

TEST_F(TwoTowers, BothAreConvertedEachWithItsProcessor) {
  const std::array families{Registered{for_omni<&qwen2_vl::kEntry>()},
                            Registered{for_omni<&qwen2_audio::kEntry>()}};
  const Log fail_test = [](LogLevel, const std::string& message) { ADD_FAILURE() << message; };
  runtime::convert(model(), folder() / "both.gguf",
                   {"f16", 1, [](double) {}, {fail_test, false, families}});
  const formats::Model converted = formats::Model::open(folder() / "both.gguf");
  const Towers towers = bind_towers(converted, {fail_test});
  ASSERT_EQ(towers.size(), 2);
  EXPECT_EQ(towers[0].name, "qwen2-vl");
  EXPECT_EQ(towers[1].name, "qwen2-audio");
  for (const TowerKindInfo& kind : kTowerKinds)
    EXPECT_EQ(converted.processor(kind.processor).to_json(),
              model().processor(kind.processor).to_json());
  EXPECT_TRUE(converted.processor("feature_extractor").has("hop_length"));
}

}  // namespace
}  // namespace percepta::families
