#include "store/errata.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "store/errata_table.h"
#include "store/migration.h"

namespace percepta::store {
namespace {

/// What looking into a file costs, in the bytes that could be decoded meanwhile.
constexpr int64_t kBytesOfAHeader = 1 << 16;

}  // namespace

Errata Errata::for_reading(const JobSettings& settings, const Model* model) {
  Errata errata(settings, model);
  errata.bytes_left_ = 256 * kBytesOfAHeader;
  return errata;
}

std::string Errata::family(Kind kind) const {
  if (model_ != nullptr) return model_->family(kind);
  const Json family =
      settings_.format_version > 1
          ? settings_.towers.value(name_of(kind), Json::object()).value("family", Json())
          : Json();
  return family.is_string() ? family.get<std::string>() : "";
}

bool Errata::concerns(const Erratum& erratum, int rules) const {
  if (rules >= erratum.fixed_in) return false;
  if (!erratum.families.empty() &&
      erratum.families.find(' ' + family(erratum.kind) + ' ') == std::string::npos)
    return false;
  if (erratum.options_test != nullptr && !erratum.options_test(settings_.options)) return false;
  return erratum.model_test == nullptr ||
         (model_ != nullptr && erratum.model_test(model_->settings().front()));
}

bool Errata::may_apply(int rules) const {
  return std::ranges::any_of(errata_table(),
                             [&](const Erratum& erratum) { return concerns(erratum, rules); });
}

/// A file that cannot be read has its rows judged again once it can.
std::string Errata::reason_in_file(const Entry& entry, Kind kind,
                                   std::span<const Erratum* const> errata) {
  if (bytes_left_ <= 0) {
    ++unjudged_;
    return "";
  }
  if (!Stamp::of(entry.input).is_file()) return "";
  const Erratum* tried = errata.front();
  try {
    const Suspect suspect(entry, model_);
    const int64_t cost = kBytesOfAHeader + (kind == Kind::kPicture ? 0 : suspect.content.size());
    if (cost > bytes_left_) {
      bytes_left_ -= kBytesOfAHeader;
      ++unjudged_;
      return "";
    }
    bytes_left_ -= cost;
    for (const Erratum* erratum : errata) {
      tried = erratum;
      if (erratum->input_test(suspect)) return erratum->reason;
    }
  } catch (const Failure& failure) {
    // This release refuses what the earlier one encoded.
    if (failure.fault() == Fault::kInput) return tried->reason;
  }
  return "";
}

std::string Errata::reason_for(const Entry& entry) {
  const StoredRows& rows = entry.rows.value();
  if (!rows.erratum.empty() || !may_apply(rows.rules)) return rows.erratum;
  const Kind kind = rows.kind ? *rows.kind : infer_kind(entry, model_);
  std::vector<const Erratum*> of_files;
  for (const Erratum& erratum : errata_table()) {
    if (erratum.kind != kind || !concerns(erratum, rows.rules)) continue;
    if (erratum.input_test == nullptr) return erratum.reason;
    of_files.push_back(&erratum);
  }
  return of_files.empty() ? "" : reason_in_file(entry, kind, of_files);
}

void ErrataCounts::log(const Log& log, const fs::path& place, std::string_view consequence) const {
  for (const auto& [reason, count] : counts_) {
    log(LogLevel::kWarning,
        fmt::format("{}: an earlier Percepta made wrong rows of {}, since {}; {}", place.string(),
                    counted(count, "input"), reason, consequence));
  }
  if (unjudged_ == 0) return;
  log(LogLevel::kWarning,
      fmt::format("{}: an earlier Percepta made these rows, and those of {} have not been "
                  "checked for its faults; run the job again, which encodes only the wrong ones",
                  place.string(), counted(unjudged_, "input")));
}

}  // namespace percepta::store
