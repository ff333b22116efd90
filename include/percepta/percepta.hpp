// Percepta for C++17 and later: owning handles and exceptions over percepta.h, which describes
// each call and field.
#pragma once

#include <array>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "percepta/percepta.h"

namespace percepta {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(percepta_status status, const std::string& message) : Error(status, message, "", message) {}
  Error(percepta_status status, const std::string& message, const std::string& input,
        const std::string& cause)
      : std::runtime_error(message), status_(status), input_(input), cause_(cause) {}

  percepta_status status() const { return status_; }
  /// The name of the input or file that failed, or "".
  const char* input() const { return input_.what(); }
  /// The message without that name.
  const char* cause() const { return cause_.what(); }

 private:
  percepta_status status_;
  // Unlike strings, these are copied without throwing, as an exception must be.
  std::runtime_error input_;
  std::runtime_error cause_;
};

inline void check(percepta_status status) {
  if (status == PERCEPTA_OK) return;
  throw Error(status, percepta_last_error(), percepta_last_error_input(),
              percepta_last_error_cause());
}

inline std::vector<percepta_device_info> devices() {
  std::vector<percepta_device_info> all;
  for (const percepta_device_info* device = nullptr;; all.push_back(*device)) {
    check(percepta_device(all.size(), &device));
    if (device == nullptr) return all;
  }
}

namespace detail {

template <class Enum>
std::vector<std::pair<std::string, Enum>> named_values(const char* (*name_of)(int)) {
  std::vector<std::pair<std::string, Enum>> all;
  for (int value = 0; name_of(value) != nullptr; ++value)
    all.emplace_back(name_of(value), static_cast<Enum>(value));
  return all;
}

}  // namespace detail

// modalities() and precisions() list each value of their enum with its name.
inline auto modalities() { return detail::named_values<percepta_modality>(percepta_modality_name); }
inline auto precisions() {
  return detail::named_values<percepta_precision>(percepta_precision_name);
}

/// The options that shape an input's rows.
inline std::vector<percepta_option_info> input_options() {
  std::vector<percepta_option_info> all;
  for (const percepta_option_info* option = nullptr;; all.push_back(*option)) {
    check(percepta_input_option(all.size(), &option));
    if (option == nullptr) return all;
  }
}

/// Some of those options by name, with their values as text: {{"max_frames", "8"}}.
using NamedOptions = std::map<std::string, std::string>;

struct Options {
  percepta_precision precision = PERCEPTA_PRECISION_AUTO;
  std::string device = "auto";
  int threads = 0;
  int min_tokens = 0;
  int max_tokens = 0;
  bool pool = false;
  int64_t memory_budget = 0;
  int64_t max_pixels = 0;
  double max_seconds = 0;
  int64_t max_rows = 0;
  /// White leaves the choice to the model. The named option `background` can insist on it.
  std::array<uint8_t, 3> background{255, 255, 255};
  std::function<void(percepta_log_level, std::string_view message)> log;
  /// Returns whether to go on.
  std::function<bool(std::string_view file, int64_t done, int64_t total)> download;
  int64_t max_metadata_bytes = 0;
  int64_t cache_bytes = 0;
  bool headers_only = false;
  double fps = 0;
  int max_frames = 0;
  percepta_track track = PERCEPTA_TRACK_AUTO;
  bool reduced_decoding = false;
  bool normalize = false;
  NamedOptions named;
  bool quiet_inputs = false;
  bool allow_unused = false;
  double max_read_seconds = 0;
};

struct InputOptions {
  int min_tokens = 0;
  int max_tokens = 0;
  bool pool = false;
  double fps = 0;
  int max_frames = 0;
  percepta_track track = PERCEPTA_TRACK_AUTO;
  bool normalize = false;
};

struct Hooks {
  /// Returns whether to go on.
  std::function<bool(double done)> progress;
  std::function<void(std::string_view step, double flops, double milliseconds)> trace;
  bool coarse = false;
};

namespace detail {

/// The result points into `options`.
inline std::vector<percepta_named_option> raw_named(const NamedOptions& options) {
  std::vector<percepta_named_option> raw;
  raw.reserve(options.size());
  for (const auto& [name, value] : options) raw.push_back({name.c_str(), value.c_str()});
  return raw;
}

/// The result points into both arguments.
inline percepta_options raw_options(Options& options,
                                    const std::vector<percepta_named_option>& named = {}) {
  percepta_options raw{};
  raw.named = named.data();
  raw.named_count = named.size();
  raw.quiet_inputs = options.quiet_inputs ? 1 : 0;
  raw.allow_unused = options.allow_unused ? 1 : 0;
  raw.struct_size = sizeof raw;
  raw.precision = options.precision;
  raw.device = options.device.c_str();
  raw.threads = options.threads;
  raw.min_tokens = options.min_tokens;
  raw.max_tokens = options.max_tokens;
  raw.pool = options.pool ? 1 : 0;
  raw.memory_budget = options.memory_budget;
  raw.max_pixels = options.max_pixels;
  raw.max_seconds = options.max_seconds;
  raw.max_read_seconds = options.max_read_seconds;
  raw.max_rows = options.max_rows;
  raw.max_metadata_bytes = options.max_metadata_bytes;
  raw.cache_bytes = options.cache_bytes;
  raw.headers_only = options.headers_only ? 1 : 0;
  raw.fps = options.fps;
  raw.max_frames = options.max_frames;
  raw.track = options.track;
  raw.reduced_decoding = options.reduced_decoding ? 1 : 0;
  raw.normalize = options.normalize ? 1 : 0;
  if (options.background != Options().background) raw.background = options.background.data();
  raw.user = &options;
  raw.log = [](percepta_log_level level, const char* message, void* user) {
    if (const auto& log = static_cast<Options*>(user)->log) log(level, message);
  };
  raw.download = [](const char* file, int64_t done, int64_t total, void* user) {
    const auto& download = static_cast<Options*>(user)->download;
    return download && !download(file, done, total) ? 1 : 0;
  };
  return raw;
}

/// What a hook throws cancels the work, and is then thrown again here.
template <class Function>
void with_hooks(const Hooks& hooks, const Function& function) {
  struct Call {
    const Hooks& hooks;
    std::exception_ptr thrown;
  } call{hooks, nullptr};
  percepta_hooks raw{};
  raw.struct_size = sizeof raw;
  raw.user = &call;
  raw.coarse = hooks.coarse || !hooks.trace ? 1 : 0;
  raw.progress = [](double done, void* user) {
    Call& self = *static_cast<Call*>(user);
    try {
      return self.thrown || (self.hooks.progress && !self.hooks.progress(done)) ? 1 : 0;
    } catch (...) {
      self.thrown = std::current_exception();
      return 1;
    }
  };
  raw.trace = [](const char* step, double flops, double milliseconds, void* user) {
    Call& self = *static_cast<Call*>(user);
    try {
      if (self.hooks.trace) self.hooks.trace(step, flops, milliseconds);
    } catch (...) {
      self.thrown = std::current_exception();
    }
  };
  const percepta_status status = function(hooks.progress || hooks.trace ? &raw : nullptr);
  if (call.thrown) std::rethrow_exception(call.thrown);
  check(status);
}

}  // namespace detail

/// The result for one input.
struct Rows {
  int64_t count = 0;
  int64_t width = 0;
  std::vector<float> values;

  const float* operator[](int64_t row) const { return values.data() + row * width; }
  void save(const std::string& path) const {
    check(percepta_save_npy(path.c_str(), values.data(), count, width));
  }
  void save_safetensors(const std::string& path) const {
    check(percepta_save_safetensors(path.c_str(), values.data(), count, width));
  }
};

/// A plan that is being encoded. Copies share it, and the last to go cancels it.
class Ticket {
 public:
  percepta_ticket_info poll() const {
    percepta_ticket_info info{};
    info.struct_size = sizeof info;
    check(percepta_poll(get(), &info));
    return info;
  }
  /// Throws if this plan has failed.
  void wait(const Hooks& hooks = {}) const {
    detail::with_hooks(hooks, [&](const percepta_hooks* raw) { return percepta_wait(get(), raw); });
  }
  /// Waits for the first `count` rows of a plan that was submitted on demand.
  void wait_for_rows(int64_t count) const { check(percepta_wait_for_rows(get(), count)); }
  /// Waits for the rows, which are empty if the plan was submitted with a buffer.
  Rows& rows(const Hooks& hooks = {}) const {
    wait(hooks);
    return state_->rows;
  }
  void cancel() const { percepta_cancel(get()); }

  const percepta_ticket* get() const { return state_->handle.get(); }

 private:
  friend class Plan;

  struct State {
    std::shared_ptr<const Options> options;  // Holds the callbacks.
    Rows rows;
    std::unique_ptr<percepta_ticket, void (*)(percepta_ticket*)> handle{nullptr,
                                                                        percepta_ticket_free};
  };

  explicit Ticket(std::shared_ptr<const Options> options) : state_(std::make_shared<State>()) {
    state_->options = std::move(options);
  }

  std::shared_ptr<State> state_;
};

class Plan {
 public:
  /// A view of a plan that the library owns, for as long as the library keeps it.
  static Plan borrow(const percepta_plan* handle) {
    Plan plan(nullptr, nullptr);
    plan.handle_.reset(const_cast<percepta_plan*>(handle), [](percepta_plan* /*borrowed*/) {});
    return plan;
  }

  const percepta_plan_info& info() const { return *percepta_plan_describe(get()); }
  /// The number of floats in the result.
  size_t size() const { return static_cast<size_t>(info().rows * info().width); }

  std::vector<percepta_piece> pieces() const { return list(percepta_plan_piece); }
  std::vector<percepta_part> parts() const { return list(percepta_plan_part); }
  std::vector<percepta_frame> frames() const { return list(percepta_plan_frame); }
  std::vector<percepta_page> pages() const { return list(percepta_plan_page); }
  std::vector<std::string> warnings() const {
    std::vector<std::string> all;
    while (const char* warning = percepta_plan_warning(get(), all.size()))
      all.emplace_back(warning);
    return all;
  }
  std::vector<int32_t> tokens() const {
    return {info().tokens, info().tokens + info().token_count};
  }
  std::vector<int32_t> positions() const {
    std::vector<int32_t> all(static_cast<size_t>(3 * info().rows));
    check(percepta_plan_positions(get(), all.data(), all.size()));
    return all;
  }

  // Copies of a plan share these changes.
  void set_number(int number) { check(percepta_plan_set_number(handle_.get(), number)); }
  void prepare() { check(percepta_plan_prepare(handle_.get())); }
  void set_stream(void* stream) { check(percepta_plan_set_stream(handle_.get(), stream)); }

  void decode(void* input, size_t capacity) const {
    check(percepta_plan_decode(get(), input, capacity));
  }

  void encode(float* rows, size_t capacity, const Hooks& hooks = {}) const {
    encode_batch({*this}, {rows}, {capacity}, hooks);
  }
  Rows encode(const Hooks& hooks = {}) const {
    return std::move(encode_batch({*this}, hooks).front());
  }

  static std::vector<Rows> encode_batch(const std::vector<Plan>& plans, const Hooks& hooks = {}) {
    std::vector<Rows> results;
    results.reserve(plans.size());
    std::vector<float*> buffers;
    std::vector<size_t> capacities;
    for (const Plan& plan : plans) {
      results.push_back({plan.info().rows, plan.info().width, std::vector<float>(plan.size())});
      buffers.push_back(results.back().values.data());
      capacities.push_back(plan.size());
    }
    encode_batch(plans, buffers, capacities, hooks);
    return results;
  }

  static void encode_batch(const std::vector<Plan>& plans, const std::vector<float*>& rows,
                           const std::vector<size_t>& capacities, const Hooks& hooks = {}) {
    const std::vector<const percepta_plan*> handles = handles_of(plans, rows, capacities);
    detail::with_hooks(hooks, [&](const percepta_hooks* raw) {
      return percepta_encode_batch(handles.data(), rows.data(), capacities.data(), plans.size(),
                                   raw);
    });
  }

  Ticket submit() const {
    Rows rows{info().rows, info().width, std::vector<float>(size())};
    Ticket ticket = submit({*this}, {rows.values.data()}, {size()}).front();
    ticket.state_->rows = std::move(rows);
    return ticket;
  }

  /// Only the rows that are waited for are encoded.
  Ticket submit_on_demand(float* rows, size_t capacity) const {
    Ticket ticket(options_);
    percepta_ticket* raw = nullptr;
    check(percepta_submit_on_demand(get(), rows, capacity, &raw));
    ticket.state_->handle.reset(raw);
    return ticket;
  }

  static std::vector<Ticket> submit(const std::vector<Plan>& plans, const std::vector<float*>& rows,
                                    const std::vector<size_t>& capacities) {
    const std::vector<const percepta_plan*> handles = handles_of(plans, rows, capacities);
    std::vector<Ticket> tickets;
    tickets.reserve(plans.size());
    for (const Plan& plan : plans) tickets.push_back(Ticket(plan.options_));
    std::vector<percepta_ticket*> raw(plans.size());
    check(
        percepta_submit(handles.data(), rows.data(), capacities.data(), plans.size(), raw.data()));
    for (size_t i = 0; i < raw.size(); ++i) tickets[i].state_->handle.reset(raw[i]);
    return tickets;
  }

  void draw(const Rows& rows, const std::string& path) const {
    if (rows.values.size() != size())
      throw Error(PERCEPTA_ERROR_ARGUMENT, "these are not this plan's rows");
    check(percepta_draw(get(), rows.values.data(), path.c_str()));
  }

  const percepta_plan* get() const { return handle_.get(); }

 private:
  friend class Encoder;

  Plan(percepta_plan* handle, std::shared_ptr<const Options> options)
      : options_(std::move(options)), handle_(handle, percepta_plan_free) {}

  static std::vector<const percepta_plan*> handles_of(const std::vector<Plan>& plans,
                                                      const std::vector<float*>& rows,
                                                      const std::vector<size_t>& capacities) {
    if (rows.size() != plans.size() || capacities.size() != plans.size())
      throw Error(PERCEPTA_ERROR_ARGUMENT, "each plan needs a buffer and its capacity");
    std::vector<const percepta_plan*> handles;
    handles.reserve(plans.size());
    for (const Plan& plan : plans) handles.push_back(plan.get());
    return handles;
  }

  template <class Item>
  std::vector<Item> list(const Item* (*at)(const percepta_plan*, size_t)) const {
    std::vector<Item> items;
    while (const Item* item = at(get(), items.size())) items.push_back(*item);
    return items;
  }

  std::shared_ptr<const Options> options_;  // Holds the callbacks.
  std::shared_ptr<percepta_plan> handle_;
};

/// Copies share one model.
class Encoder {
 public:
  explicit Encoder(const std::string& model, Options options = {})
      : options_(std::make_shared<Options>(std::move(options))) {
    const std::vector<percepta_named_option> named = detail::raw_named(options_->named);
    const percepta_options raw = detail::raw_options(*options_, named);
    percepta_encoder* handle = nullptr;
    check(percepta_open(model.c_str(), &raw, &handle));
    handle_.reset(handle, percepta_close);
  }

  /// Returns an encoder with the same weights, threads and cache, under other options.
  Encoder with(const InputOptions& options) const {
    const percepta_input_options raw{
        sizeof raw,  options.min_tokens, options.max_tokens, options.pool ? 1 : 0,
        options.fps, options.max_frames, options.track,      options.normalize ? 1 : 0};
    Encoder view = *this;
    percepta_encoder* handle = nullptr;
    check(percepta_with_options(get(), &raw, &handle));
    view.handle_.reset(handle, percepta_close);
    return view;
  }

  /// Returns such an encoder, with only the named options changed.
  Encoder with_named(const NamedOptions& options) const {
    const std::vector<percepta_named_option> raw = detail::raw_named(options);
    Encoder view = *this;
    percepta_encoder* handle = nullptr;
    check(percepta_with_named_options(get(), raw.data(), raw.size(), &handle));
    view.handle_.reset(handle, percepta_close);
    return view;
  }

  /// The value of an input's option, as text.
  std::string option(const std::string& name) const {
    const char* value = percepta_option_value(get(), name.c_str());
    if (value == nullptr) throw Error(PERCEPTA_ERROR_ARGUMENT, "there is no option named " + name);
    return value;
  }

  const percepta_encoder_info& info() const { return *percepta_describe(get()); }
  const percepta_tower_info* tower(percepta_modality modality) const {
    return percepta_tower(get(), modality);
  }
  void load(percepta_modality modality) const { check(percepta_load(get(), modality)); }
  uint64_t fingerprint() const {
    uint64_t number = 0;
    check(percepta_fingerprint(get(), &number));
    return number;
  }
  uint64_t tower_fingerprint(percepta_modality modality) const {
    uint64_t number = 0;
    check(percepta_tower_fingerprint(get(), modality, &number));
    return number;
  }
  bool has_room() const {
    int32_t room = 0;
    check(percepta_has_room(get(), &room));
    return room != 0;
  }
  double measure_peak() const {
    double flops = 0;
    check(percepta_measure_peak(get(), &flops));
    return flops;
  }

  std::shared_ptr<const percepta_buffer> allocate(size_t capacity) const {
    const percepta_buffer* buffer = nullptr;
    check(percepta_allocate(get(), capacity, &buffer));
    return {buffer, percepta_buffer_free};
  }

  bool takes_file(const std::string& path) const {
    int32_t takes = 0;
    check(percepta_takes_file(get(), path.c_str(), &takes));
    return takes != 0;
  }
  Plan plan_file(const std::string& path, const Hooks& hooks = {}) const {
    return plan_with_hooks(hooks, percepta_plan_file_with_hooks, path.c_str());
  }
  Plan plan_bytes(std::string_view bytes, const Hooks& hooks = {}) const {
    return plan_with_hooks(hooks, percepta_plan_bytes_with_hooks, bytes.data(), bytes.size());
  }
  Plan plan_text(std::string_view text) const {
    return plan(percepta_plan_text, text.data(), text.size());
  }
  Plan plan_pixels(const uint8_t* rgb, int width, int height, int64_t stride = 0) const {
    return plan(percepta_plan_pixels, rgb, width, height, stride);
  }
  Plan plan_floats(const float* floats, int64_t count, int width, int height) const {
    return plan(percepta_plan_floats, floats, count, width, height);
  }
  Plan plan_samples(const float* samples, int64_t count, int rate) const {
    return plan(percepta_plan_samples, samples, count, rate);
  }
  Plan plan_frames(const std::vector<const uint8_t*>& frames, const std::vector<double>& times,
                   int width, int height, int64_t stride = 0, double seconds = 0) const {
    if (frames.size() != times.size())
      throw Error(PERCEPTA_ERROR_ARGUMENT, "each frame needs a time");
    return plan(percepta_plan_frames, frames.data(), times.data(), times.size(), width, height,
                stride, seconds);
  }

  Rows encode_file(const std::string& path, const Hooks& hooks = {}) const {
    return plan_file(path).encode(hooks);
  }

  const percepta_encoder* get() const { return handle_.get(); }

 private:
  template <class Function, class... Args>
  Plan plan(Function function, Args... args) const {
    percepta_plan* handle = nullptr;
    check(function(get(), args..., &handle));
    return {handle, options_};
  }

  template <class Function, class... Args>
  Plan plan_with_hooks(const Hooks& hooks, Function function, Args... args) const {
    percepta_plan* handle = nullptr;
    try {
      detail::with_hooks(
          hooks, [&](const percepta_hooks* raw) { return function(get(), args..., raw, &handle); });
    } catch (...) {
      percepta_plan_free(handle);  // A hook may have thrown just as the plan was finished.
      throw;
    }
    return {handle, options_};
  }

  std::shared_ptr<Options> options_;
  std::shared_ptr<percepta_encoder> handle_;
};

inline std::optional<percepta_modality> identify(std::string_view bytes) {
  int32_t modality = -1;
  check(percepta_identify(bytes.data(), bytes.size(), &modality));
  if (modality < 0) return std::nullopt;
  return static_cast<percepta_modality>(modality);
}

inline bool is_picture(std::string_view bytes) {
  int32_t answer = 0;
  check(percepta_is_picture(bytes.data(), bytes.size(), &answer));
  return answer != 0;
}

inline std::string hash_file(const std::string& path) {
  std::array<char, 65> digest{};
  check(percepta_hash_file(path.c_str(), digest.data()));
  return digest.data();
}

inline percepta_written write_gguf(const std::string& model, const std::string& path,
                                   const std::string& type = "f16", Options options = {},
                                   const Hooks& hooks = {}) {
  const percepta_options raw = detail::raw_options(options);
  percepta_written written{};
  written.struct_size = sizeof written;
  detail::with_hooks(hooks, [&](const percepta_hooks* raw_hooks) {
    return percepta_write_gguf(model.c_str(), path.c_str(), type.c_str(), &raw, raw_hooks,
                               &written);
  });
  return written;
}

}  // namespace v1
}  // namespace percepta
