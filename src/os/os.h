// All that the core asks of the operating system. Each system has its own file in this folder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>

/// Marks a function that a plug-in offers its host.
#ifdef _WIN32
#define PERCEPTA_EXPORTED __declspec(dllexport)
#else
#define PERCEPTA_EXPORTED __attribute__((visibility("default")))
#endif

namespace percepta::os {

// Processes.

int64_t process_id();
/// Has `handler` called in each child of fork, on systems that have that.
void call_after_fork(void (*handler)());
/// The most memory that this program has held.
int64_t peak_resident_bytes();
/// Gives the heap's free memory back to the system, and from then on maps large blocks apart, so
/// that they go back when they are freed. It affects the whole process, so only a program calls it.
void return_free_memory();

/// The calendar's fields in this machine's time zone, at so many seconds since 1970.
std::tm local_time(int64_t seconds);

// Processors.

/// The physical cores that this process may keep busy. Nothing if the system does not tell.
std::optional<int> usable_cores();
/// Asks that this process may use AMX's tiles.
bool request_amx();

struct ArmFeatures {
  bool has_dot_product = false;
  bool has_matrices = false;  ///< Both i8mm and bf16.
};
ArmFeatures arm_features();

// Memory.

int64_t page_bytes();
/// Zeroed pages, and huge ones where that pays. Null if there are none to be had.
std::byte* map_pages(int64_t bytes);
void unmap_pages(std::byte* pages, int64_t bytes);
/// Lets the system take back whole pages of any memory. They stay mapped, but lose their content.
void discard_pages(std::byte* pages, int64_t bytes);

// Libraries.

/// Looks in the library or program that has the code at `user`, and in those that it needs. With
/// no `user`, it looks in the program.
void* find_function(const void* user, const char* name);
/// Keeps the library that has this code from ever being unloaded.
void keep_library_loaded(const void* code);

// Files. A call that fails returns false, a negative number or nothing, and `last_error` says why.

using Handle = intptr_t;

enum class Access {
  kRead,
  kReadAtOnce,  ///< Without waiting for the writer of a pipe.
  kWrite,       ///< The file must exist.
  kCreate,      ///< The file must not exist.
  kAppend,      ///< The file may be read too, and is made if need be.
};

/// Times are in nanoseconds since 1970.
struct FileStatus {
  int64_t bytes = 0;
  int64_t modified = 0;  ///< When the content was last written. Programs may set this at will.
  int64_t changed = 0;   ///< When anything about the file last changed. No program can set this.
  uint64_t inode = 0;
  bool is_regular = false;
};

std::error_code last_error();
bool is_over_quota(std::error_code error);
/// Whether the path stands for a descriptor of this process, as /dev/stdout does. Opening it with
/// `kWrite` shares that descriptor's position and mode.
bool names_descriptor(const std::filesystem::path& path);
Handle open(const std::filesystem::path& path, Access access);
void close(Handle file);
std::optional<FileStatus> status_of(Handle file);
std::optional<FileStatus> status_of(const std::filesystem::path& path);
/// These three return how many bytes they moved, which may be fewer than `count`.
int64_t read(Handle file, void* out, int64_t count);
int64_t read_at(Handle file, void* out, int64_t count, int64_t offset);
int64_t write(Handle file, const void* bytes, int64_t count);
bool truncate(Handle file, int64_t bytes);
bool sync(Handle file);
/// Waits for the file's advisory lock.
bool lock(Handle file);
/// Takes that lock without waiting. It fails only if another handle holds it, so that a file system
/// without locks can still be used.
bool try_lock(Handle file);
/// Whether the text fits a pattern with the shell's wildcards, in which * also stands for slashes.
bool matches_glob(const std::string& pattern, const std::string& text);

/// The file of the certificates that this machine trusts, if it keeps them in one.
std::optional<std::filesystem::path> certificate_bundle();

}  // namespace percepta::os
