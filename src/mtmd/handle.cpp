#include "mtmd/handle.h"

#include <mutex>
#include <unordered_set>

namespace percepta::mtmd {
namespace {

struct Record {
  std::mutex mutex;
  std::unordered_set<const void*> addresses;
};

/// It is never destroyed, since a program may free its handles while it exits.
Record& record() {
  static auto* const kRecord = new Record;
  return *kRecord;
}

}  // namespace

Handle::Handle() {
  const std::scoped_lock lock(record().mutex);
  record().addresses.insert(this);
}

Handle::~Handle() {
  const std::scoped_lock lock(record().mutex);
  record().addresses.erase(this);
}

bool Handle::is_at(const void* address) {
  const std::scoped_lock lock(record().mutex);
  return record().addresses.contains(address);
}

}  // namespace percepta::mtmd
