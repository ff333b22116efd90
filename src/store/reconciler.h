#pragma once

#include <unordered_set>

#include "base/lru_cache.h"
#include "store/errata.h"
#include "store/inputs.h"
#include "store/job.h"
#include "store/known_content.h"

namespace percepta::store {

/// An input that a run must look into.
struct Item {
  Input input;
  Entry* entry = nullptr;  ///< Null unless the run has a job.
  // The run takes the stamp, and then the digest of the bytes that it reads.
  Stamp stamp;
  std::string sha256;
  std::string date;  ///< Only a job of pooled vectors, which can be searched, finds it.
};

/// Brings a job's entries in line with the files of one run.
class Reconciler {
 public:
  Reconciler(Job& job, const Model& model, const Log& log);

  /// Returns the inputs that are new or may have changed, and then those of earlier runs whose rows
  /// must be made again. The entries of other earlier inputs are checked against their files.
  std::vector<Item> plan(std::vector<Input> inputs, const std::set<std::string>& folders,
                         const Exclusions& exclusions, const std::function<void()>& tick);
  int64_t unchanged() const { return unchanged_; }
  int64_t excluded_entries() const { return excluded_entries_; }

  /// Whether the item has its rows: its file is as it was, or has moved and brought them along.
  bool recognise(const Item& item);
  /// Whether another file has had the item's content.
  bool knows_content(const Item& item);
  /// Gives the item a copy of that file's rows, and returns them. Nothing if they are damaged.
  std::optional<std::vector<float>> copy_rows(const Item& item);
  void keep(const Item& item, const Encoding& encoding, std::span<const float> values);
  /// Returns whether the same content has failed before.
  bool record_failure(const Item& item, const std::string& error, bool is_the_inputs_fault);
  /// Forgets rows that were damaged and could not be made again.
  void drop_damaged_rows();

 private:
  /// Rows that were replaced in this run, and whose content may turn up under another name.
  struct Replaced {
    StoredRows rows;
    std::vector<float> values;
  };

  bool review_unnamed(Entry& entry, const Exclusions& exclusions);
  std::string judge(Entry& entry);
  void add_date(Entry& entry);
  void refresh(Entry& entry, const Stamp& stamp, const std::string& sha256);
  void take_over(Entry& former, const Item& item);
  void store(const Item& item, StoredRows rows, std::span<const float> values);
  std::string free_name(const std::string& name);

  Job& job_;
  Manifest& manifest_;
  const Log& log_;
  Errata errata_;
  std::optional<KnownContent> known_;
  LruCache<std::string, Replaced> replaced_{int64_t{256} << 20};
  /// The outputs' names in lower case, as some disks see them.
  std::unordered_set<std::string> taken_names_;
  std::unordered_map<std::string, int> namesakes_;
  int64_t unchanged_ = 0;
  int64_t excluded_entries_ = 0;
};

}  // namespace percepta::store
