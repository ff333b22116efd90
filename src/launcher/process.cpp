#include "launcher/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <sstream>

#include "base/text.h"

namespace percepta::launcher {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

bool is_program(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
}

}  // namespace

void Command::prepend_path(const std::string& name, const fs::path& path) {
  if (path.string().find_first_of(":;") != std::string::npos) {
    throw std::runtime_error(fmt::format(
        "{} cannot hold {}, whose name has a colon or a semicolon; install Percepta elsewhere",
        name, path.string()));
  }
  const std::string others =
      variables.contains(name) ? variables[name].value_or("") : environment_text(name.c_str());
  variables[name] = path.string() + (others.empty() ? "" : ":" + others);
}

std::optional<fs::path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos)
    return is_program(name) ? std::optional(fs::absolute(name)) : std::nullopt;
  for (const fs::path folder : split(environment_text("PATH", "/usr/bin:/bin"), ':')) {
    if (is_program(folder / name)) return fs::absolute(folder / name);
  }
  return std::nullopt;
}

std::vector<std::string> Output::lines() const { return split(text, '\n'); }

Output output_of(const std::function<void()>& body) {
  std::array<int, 2> ends{};
  std::fflush(nullptr);
  const pid_t child = ::pipe(ends.data()) == 0 ? ::fork() : -1;
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  const auto [reading, writing] = ends;
  if (child == 0) {
    // The user's input is for the program that is finally run.
    ::dup2(::open("/dev/null", O_RDONLY), STDIN_FILENO);
    ::dup2(writing, STDOUT_FILENO);
    ::dup2(writing, STDERR_FILENO);
    ::close(reading);
    ::close(writing);
    int status = 0;
    try {
      body();
    } catch (const std::exception& error) {
      std::puts(error.what());
      status = 1;
    }
    std::fflush(stdout);
    ::_exit(status);
  }
  ::close(writing);
  Output output;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = ::read(reading, block.data(), block.size())) > 0;)
    output.text.append(block.data(), count);
  ::close(reading);
  int status = 0;
  output.has_succeeded = ::waitpid(child, &status, 0) == child && status == 0;
  return output;
}

Output output_of(const Command& command) {
  return output_of([&] { become(command); });
}

void become(const Command& command) {
  for (const auto& [name, value] : command.variables)
    value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
  std::vector<char*> words;
  words.reserve(command.words.size() + 1);
  for (const std::string& word : command.words) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  std::signal(SIGXFSZ, SIG_DFL);  // The command ignores it, which the program would inherit.
  ::execvp(words[0], words.data());
  throw std::system_error(errno, std::generic_category(), command.words[0]);
}

}  // namespace percepta::launcher
