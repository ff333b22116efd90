// What the C API's handles hold.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "frontends/front_end.h"
#include "percepta/percepta.h"
#include "runtime/identity.h"

namespace percepta::api {

/// An encoder under some options, with the descriptions that callers point into. Its plans share
/// it.
class View {
 public:
  /// Fails if the model cannot honour the options.
  View(std::shared_ptr<const runtime::Encoder> encoder, const runtime::InputOptions& options,
       const frontends::InputLimits& limits);
  View(const View&) = delete;
  View& operator=(const View&) = delete;

  std::shared_ptr<const View> with(const runtime::InputOptions& options) const {
    return std::make_shared<const View>(encoder_, options, limits_);
  }

  const runtime::Encoder& encoder() const { return *encoder_; }
  const std::shared_ptr<const runtime::Encoder>& shared_encoder() const { return encoder_; }
  const runtime::InputOptions& options() const { return options_; }
  const frontends::InputLimits& limits() const { return limits_; }
  frontends::PlanContext context(const std::string& name, const CancelFlag& is_cancelled) const {
    return {*encoder_, options_, limits_, name, is_cancelled};
  }
  const percepta_encoder_info& info() const { return info_; }
  /// Null if there is none.
  const percepta_tower_info* tower(percepta_modality modality) const;
  /// Fails, saying what the model does take, if there is none.
  const families::Tower& require_tower(percepta_modality modality) const;
  /// Null if there is no such option.
  const char* option_text(std::string_view name) const;
  /// The first call for a tower reads its weights.
  const runtime::TowerIdentity& identity(percepta_modality modality) const;
  /// Sums up the towers for pictures and sound.
  uint64_t fingerprint() const;

 private:
  struct Description {
    std::string placeholder;
    percepta_tower_info info{};
  };

  void describe(const families::Tower& tower, percepta_modality modality);

  std::shared_ptr<const runtime::Encoder> encoder_;
  runtime::InputOptions options_;
  frontends::InputLimits limits_;
  std::string kernels_;
  std::string pool_error_;
  std::string text_error_;
  std::map<percepta_modality, Description> towers_;
  percepta_encoder_info info_{};
  std::map<std::string_view, std::string> option_texts_;
  mutable std::mutex identities_mutex_;
  mutable std::map<percepta_modality, runtime::TowerIdentity> identities_;
};

/// What encoding needs of a plan. A ticket has a copy, so that the plan may be freed.
struct PlannedInput {
  std::shared_ptr<const View> view;
  std::string name;
  std::shared_ptr<runtime::Warnings> warnings;
  std::shared_ptr<const frontends::Input> input;
  std::shared_ptr<const media::Prepared> prepared;  ///< Null unless the caller has prepared it.

  /// Fails if the plan has only a size.
  const frontends::Input& content() const;
};

}  // namespace percepta::api

struct percepta_encoder {
  std::shared_ptr<const percepta::api::View> view;
};

struct percepta_plan {
  percepta::api::PlannedInput planned;
  void* stream = nullptr;
  percepta_plan_info info{};
  std::vector<percepta_piece> pieces;
  std::vector<percepta_part> parts;
  std::vector<std::string> texts;  ///< Of the parts.
};

struct percepta_ticket {
  percepta::api::PlannedInput planned;
  std::optional<percepta::runtime::Ticket> ticket;  ///< Last, so that it is the first to go.
};
