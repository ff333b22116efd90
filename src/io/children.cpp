#include "io/children.h"

#include <future>
#include <thread>

#include "base/stopwatch.h"
#include "os/child.h"
#include "os/os.h"

namespace percepta::io {
namespace {

// A parent sends a JobHeader, the question, and the file's bytes or path. The child sends an
// AnswerHeader, and then its result or its message. Both are one build, so structures go as they
// are.

struct JobHeader {
  int64_t question_bytes = 0;
  int64_t file_bytes = 0;
  int64_t has_path = 0;
  int64_t max_bytes = 0;
};

struct AnswerHeader {
  enum class Kind : int64_t { kResult, kBadInput, kOutOfMemory };

  Kind kind = Kind::kResult;
  int64_t bytes = 0;
};

constexpr std::chrono::milliseconds kBetweenChecks(5);

/// Moves whole messages over a channel.
class Link {
 public:
  /// `check` is called after each attempt to move bytes, and must throw if the other side has
  /// ended.
  Link(os::Channel& channel, std::function<void(bool has_ended)> check)
      : channel_(channel), check_(std::move(check)) {}

  void send(std::span<const std::byte> bytes) const {
    while (!bytes.empty())
      bytes =
          bytes.subspan(checked(channel_.send(bytes.data(), std::ssize(bytes), kBetweenChecks)));
  }

  void receive(std::span<std::byte> out) const {
    while (!out.empty())
      out = out.subspan(checked(channel_.receive(out.data(), std::ssize(out), kBetweenChecks)));
  }

  std::string receive_string(int64_t size) const {
    std::string text(size, ' ');
    receive(std::as_writable_bytes(std::span(text)));
    return text;
  }

 private:
  size_t checked(int64_t moved) const {
    check_(moved < 0);
    return moved;
  }

  os::Channel& channel_;
  std::function<void(bool)> check_;
};

std::unique_ptr<os::Channel> start_child(const Isolation& isolation) {
  if (auto child = os::Channel::to_child(isolation.program, isolation.argument)) return child;
  const std::error_code error = os::last_error();
  fail(Fault::kFile,
       "{} cannot be started as a child process ({}); check the path, and the limits on processes",
       isolation.program.string(), error.message());
}

std::mutex children_mutex;
std::shared_ptr<Children> pdf_children;
std::shared_ptr<Children> container_children;

}  // namespace

void isolate(const std::optional<Isolation>& isolation) {
  constexpr int64_t kBytesAContainer = int64_t{256} << 20;  // It holds the most frames of a clip.
  const std::scoped_lock lock(children_mutex);
  pdf_children = nullptr;
  container_children = nullptr;
  if (!isolation) return;
  Isolation of_containers = *isolation;
  of_containers.max_bytes = kBytesAContainer * isolation->max_children;
  pdf_children = std::make_shared<Children>(*isolation);
  container_children = std::make_shared<Children>(of_containers);
}

std::shared_ptr<Children> Children::for_pdfs() {
  const std::scoped_lock lock(children_mutex);
  return pdf_children;
}

std::shared_ptr<Children> Children::for_containers() {
  const std::scoped_lock lock(children_mutex);
  return container_children;
}

void Children::run(const Job& job, const CancelFlag& is_cancelled) {
  const Gate::Place place(gate_);
  place.wait([&] { fail_if_cancelled(is_cancelled); });
  const auto refuse = [&](std::string_view cause) {
    fail(Fault::kInput, "{} {}; {}", job.activity, cause, job.remedy);
  };
  const Stopwatch stopwatch;
  const std::unique_ptr<os::Channel> child = start_child(isolation_);
  const Link link(*child, [&](bool has_ended) {
    fail_if_cancelled(is_cancelled);
    if (has_ended) refuse("crashed, or the system gave it no more memory");
    if (stopwatch.seconds() > isolation_.max_seconds)
      refuse(fmt::format("takes over {:g} s", isolation_.max_seconds));
  });
  const std::string path = job.content.path().string();
  const std::string_view file = path.empty() ? job.content.held() : path;
  const JobHeader header{std::ssize(job.question), std::ssize(file), path.empty() ? 0 : 1,
                         isolation_.max_bytes / isolation_.max_children};
  link.send(std::as_bytes(std::span(&header, 1)));
  link.send(job.question);
  link.send(std::as_bytes(std::span(file)));

  using enum AnswerHeader::Kind;
  constexpr int64_t kLongestMessage = 4096;
  AnswerHeader answer;
  link.receive(std::as_writable_bytes(std::span(&answer, 1)));
  if (answer.kind == kResult && answer.bytes == std::ssize(job.result))
    return link.receive(job.result);
  if (answer.kind == kOutOfMemory) refuse(fmt::format("takes over {} MiB", header.max_bytes >> 20));
  if (answer.kind == kBadInput && answer.bytes >= 0 && answer.bytes <= kLongestMessage)
    throw Failure(Fault::kInput, link.receive_string(answer.bytes));
  fail(Fault::kArgument,
       "{} does not answer as a child process; name the percepta command of this release",
       isolation_.program.string());
}

/// The child watches its own memory. Under a limit of the system's, allocations would fail
/// instead, and a renderer may then leave parts of a page out without a word.
void act_as_child(std::string (*work)(std::string_view question, const Content& content)) {
  const std::unique_ptr<os::Channel> parent = os::Channel::to_parent();
  if (!parent) fail(Fault::kArgument, "only percepta_isolate() may start a child process");
  const Link link(*parent, [](bool has_ended) {
    if (has_ended) fail(Fault::kCancelled, "the parent process has ended");
  });
  const auto answer_with = [&](AnswerHeader::Kind kind, std::string_view bytes) {
    const AnswerHeader answer{kind, std::ssize(bytes)};
    link.send(std::as_bytes(std::span(&answer, 1)));
    link.send(std::as_bytes(std::span(bytes)));
  };
  JobHeader job;
  link.receive(std::as_writable_bytes(std::span(&job, 1)));
  const std::string question = link.receive_string(job.question_bytes);
  const Content file(link.receive_string(job.file_bytes));
  const int64_t bytes_at_start = os::peak_resident_bytes();

  std::packaged_task task(
      [=] { return work(question, job.has_path != 0 ? Content::of_file(file.held()) : file); });
  std::future<std::string> result = task.get_future();
  std::thread(std::move(task)).detach();
  for (bool is_done = false; !is_done;) {
    is_done = result.wait_for(kBetweenChecks) == std::future_status::ready;
    // The parent sends nothing more, so this only tells whether it has been killed.
    if (char byte = 0; parent->receive(&byte, 1, {}) != 0) return;
    if (os::peak_resident_bytes() - bytes_at_start > job.max_bytes)
      return answer_with(AnswerHeader::Kind::kOutOfMemory, {});
  }
  try {
    answer_with(AnswerHeader::Kind::kResult, result.get());
  } catch (const Failure& failure) {
    answer_with(AnswerHeader::Kind::kBadInput, failure.cause());
  }
}

}  // namespace percepta::io
