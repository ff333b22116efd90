// Child processes for the calls that can be neither stopped nor limited, since a child can be
// killed.
#pragma once

#include <optional>
#include <span>

#include "base/cancellation.h"
#include "base/content.h"
#include "base/gate.h"

namespace percepta::io {

struct Isolation {
  /// Given the argument, the program must call answer_parent().
  std::filesystem::path program;
  std::string argument;
  double max_seconds = 30;               ///< The time of one child.
  int64_t max_bytes = int64_t{4} << 30;  ///< The memory of all children for PDFs, in equal shares.
  int max_children = 4;                  ///< How many children of each kind run at once.
};

/// Has the whole process use children from now on or, with no `isolation`, none.
void isolate(const std::optional<Isolation>& isolation);

class Children {
 public:
  struct Job {
    std::span<const std::byte> question;
    const Content& content;
    std::span<std::byte> result;  ///< The child's answer must fill it.
    /// A failure's message names what the child was doing, and ends with the remedy.
    std::string_view activity;
    std::string_view remedy;
  };

  /// Both pools are null unless isolate() has asked for children. Each kind has a line of its own,
  /// so that no clip waits for slow pages.
  static std::shared_ptr<Children> for_pdfs();
  static std::shared_ptr<Children> for_containers();
  explicit Children(const Isolation& isolation)
      : isolation_(isolation), gate_(isolation.max_children) {}

  /// Waits until a further child may run, starts it, and waits for its answer.
  void run(const Job& job, const CancelFlag& is_cancelled);

 private:
  Isolation isolation_;
  Gate gate_;
};

/// Is a child: it answers one question with `work`, whose thread may outlast the call. The process
/// must then end.
void act_as_child(std::string (*work)(std::string_view question, const Content& content));

}  // namespace percepta::io
