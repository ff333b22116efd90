// An encoder as the store layer sees it.
#pragma once

#include "api/handles.h"
#include "store/model.h"

namespace percepta::api {

class PlanEncoding final : public store::Encoding {
 public:
  explicit PlanEncoding(std::unique_ptr<percepta_plan> plan) : plan_(std::move(plan)) {}

  store::Kind kind() const override { return static_cast<store::Kind>(plan_->info.modality); }
  store::Json description() const override;
  void start() override;
  bool is_finished() const override { return progress().is_finished; }
  std::span<const float> rows(const std::function<void(double)>& tell) override;

  const percepta_plan& plan() const { return *plan_; }
  runtime::Progress progress() const;

 private:
  std::unique_ptr<percepta_plan> plan_;
  std::vector<float> rows_;
  std::optional<runtime::Ticket> ticket_;  ///< It is last, so that it is the first to go.
};

class StoreModel final : public store::Model {
 public:
  explicit StoreModel(std::shared_ptr<const View> view) : view_(std::move(view)) {}

  std::string name() const override { return view_->encoder().options().given_name; }
  std::string path() const override { return view_->encoder().options().path; }
  std::string family(store::Kind kind) const override;
  store::Json identity(store::Kind kind) const override;
  uint64_t fingerprint() const override { return view_->fingerprint(); }
  store::Json options() const override;
  store::Json default_options() const override;

  std::span<const formats::Settings> settings() const override {
    return view_->encoder().settings();
  }
  std::string video_settings() const override;
  void read_tensors(store::Kind kind,
                    const std::function<void(std::string_view)>& take) const override;

  bool takes(const std::string& name, const Content& content) const override;
  std::unique_ptr<store::Encoding> plan(const std::string& name, Content content) const override;
  bool has_room() const override { return view_->encoder().scheduler().has_room(); }

 private:
  std::shared_ptr<const View> view_;
};

}  // namespace percepta::api
