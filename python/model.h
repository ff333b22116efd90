// What the parts of the module share.
#pragma once

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "gil.h"
#include "percepta/store.hpp"

namespace percepta::python {

/// File names, and so messages, need not be UTF-8.
inline nb::object text_of(std::string_view bytes) {
  return nb::steal(
      PyUnicode_DecodeFSDefaultAndSize(bytes.data(), static_cast<Py_ssize_t>(bytes.size())));
}

inline nb::list texts_of(const std::vector<std::string>& all) {
  nb::list texts;
  for (const std::string& bytes : all) texts.append(text_of(bytes));
  return texts;
}

inline std::string bytes_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// Warnings wait here until the package issues them, since that may raise. Copies share one queue.
class WarningQueue {
 public:
  StoreLog log() const {
    return [shared = shared_](percepta_log_level level, std::string_view message) {
      const std::scoped_lock lock(shared->mutex);
      if (level == PERCEPTA_WARNING) shared->messages.emplace_back(message);
    };
  }

  nb::list take() const {
    std::unique_lock lock(shared_->mutex);
    const std::vector<std::string> messages = std::exchange(shared_->messages, {});
    lock.unlock();
    return texts_of(messages);
  }

 private:
  struct Shared {
    std::mutex mutex;
    std::vector<std::string> messages;
  };
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

/// An input's warnings stay with its plan, so the queue has only those about the model.
struct Model {
  WarningQueue warnings;
  Encoder encoder;
};

// These give the fields of the package's classes, by name.
nb::list describe_options();
nb::dict describe_encoder(const Encoder& encoder);
nb::dict describe_plan(const Plan& plan);

void define_store(nb::module_& module);

}  // namespace percepta::python
