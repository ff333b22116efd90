#define NOMINMAX
#include <windows.h>
// These need the types of the header above.
#include <psapi.h>
#include <shlwapi.h>

#include <algorithm>
#include <vector>

#include "os/child.h"
#include "os/os.h"

namespace percepta::os {
namespace {

HANDLE native(Handle file) {
  return reinterpret_cast<HANDLE>(file);  // NOLINT(performance-no-int-to-ptr): it is a number.
}

DWORD at_most_int(int64_t count) { return static_cast<DWORD>(std::min<int64_t>(count, INT_MAX)); }

int64_t joined(DWORD high, DWORD low) { return static_cast<int64_t>(uint64_t{high} << 32U | low); }

OVERLAPPED at(uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32U);
  return place;
}

/// Windows calls the end of a file or of a pipe an error.
int64_t read_from(Handle file, void* out, int64_t count, OVERLAPPED* place) {
  DWORD got = 0;
  if (::ReadFile(native(file), out, at_most_int(count), &got, place) != 0) return got;
  const DWORD error = ::GetLastError();
  return error == ERROR_HANDLE_EOF || error == ERROR_BROKEN_PIPE ? 0 : -1;
}

}  // namespace

std::tm local_time(int64_t seconds) {
  const auto time = static_cast<std::time_t>(seconds);
  std::tm fields{};
  ::localtime_s(&fields, &time);
  return fields;
}

int64_t process_id() { return ::GetCurrentProcessId(); }

void call_after_fork(void (* /*handler*/)()) {}

/// This system's allocator returns large blocks by itself.
void return_free_memory() {}

int64_t peak_resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  ::K32GetProcessMemoryInfo(::GetCurrentProcess(), &counters, sizeof counters);
  return static_cast<int64_t>(counters.PeakWorkingSetSize);
}

std::optional<int> usable_cores() {
  using Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;
  DWORD bytes = 0;
  ::GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<Record> records(bytes / sizeof(Record));
  if (::GetLogicalProcessorInformation(records.data(), &bytes) == 0) return std::nullopt;
  return static_cast<int>(
      std::ranges::count(records, RelationProcessorCore, &Record::Relationship));
}

bool request_amx() { return false; }

ArmFeatures arm_features() { return {}; }

int64_t page_bytes() {
  SYSTEM_INFO info{};
  ::GetSystemInfo(&info);
  return info.dwPageSize;
}

std::byte* map_pages(int64_t bytes) {
  return static_cast<std::byte*>(
      ::VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void unmap_pages(std::byte* pages, int64_t /*bytes*/) { ::VirtualFree(pages, 0, MEM_RELEASE); }

void discard_pages(std::byte* pages, int64_t bytes) {
  ::VirtualAlloc(pages, bytes, MEM_RESET, PAGE_READWRITE);
  ::VirtualUnlock(pages, bytes);  // On pages that are not locked, this empties the working set.
}

/// Windows does not search a library's imports, so all the libraries of the process are tried.
void* find_function(const void* /*user*/, const char* name) {
  std::vector<HMODULE> libraries(4096);
  DWORD bytes = 0;
  ::EnumProcessModules(::GetCurrentProcess(), libraries.data(),
                       static_cast<DWORD>(libraries.size() * sizeof(HMODULE)), &bytes);
  libraries.resize(std::min(libraries.size(), bytes / sizeof(HMODULE)));
  for (HMODULE library : libraries) {
    if (const FARPROC function = ::GetProcAddress(library, name))
      return reinterpret_cast<void*>(function);
  }
  return nullptr;
}

void keep_library_loaded(const void* code) {
  HMODULE library = nullptr;
  ::GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       static_cast<LPCWSTR>(code), &library);
}

std::error_code last_error() {
  return {static_cast<int>(::GetLastError()), std::system_category()};
}

bool is_over_quota(std::error_code error) {
  constexpr int kDiskQuotaExceeded = 1295;  // MinGW's headers lack ERROR_DISK_QUOTA_EXCEEDED.
  return error.value() == kDiskQuotaExceeded;
}

bool names_descriptor(const std::filesystem::path& /*path*/) { return false; }

Handle open(const std::filesystem::path& path, Access access) {
  const bool only_reads = access == Access::kRead || access == Access::kReadAtOnce;
  const DWORD creation = access == Access::kCreate   ? CREATE_NEW
                         : access == Access::kAppend ? OPEN_ALWAYS
                                                     : OPEN_EXISTING;
  // As on POSIX, others may write, rename and delete the file meanwhile.
  return reinterpret_cast<Handle>(
      ::CreateFileW(path.wstring().c_str(), GENERIC_READ | (only_reads ? 0 : GENERIC_WRITE),
                    FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr, creation,
                    FILE_ATTRIBUTE_NORMAL, nullptr));
}

void close(Handle file) { ::CloseHandle(native(file)); }

std::optional<FileStatus> status_of(Handle file) {
  if (::GetFileType(native(file)) != FILE_TYPE_DISK) return FileStatus{};
  BY_HANDLE_FILE_INFORMATION info{};
  FILE_BASIC_INFO times{};
  if (::GetFileInformationByHandle(native(file), &info) == 0 ||
      ::GetFileInformationByHandleEx(native(file), FileBasicInfo, &times, sizeof times) == 0)
    return std::nullopt;
  // Windows counts tenths of a microsecond since 1601.
  const auto nanoseconds = [](LARGE_INTEGER time) {
    return static_cast<int64_t>((static_cast<uint64_t>(time.QuadPart) - 116'444'736'000'000'000U) *
                                100U);
  };
  return FileStatus{joined(info.nFileSizeHigh, info.nFileSizeLow), nanoseconds(times.LastWriteTime),
                    nanoseconds(times.ChangeTime),
                    static_cast<uint64_t>(joined(info.nFileIndexHigh, info.nFileIndexLow)),
                    (info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0};
}

std::optional<FileStatus> status_of(const std::filesystem::path& path) {
  const auto file = reinterpret_cast<Handle>(::CreateFileW(
      path.wstring().c_str(), 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
      OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr));
  if (file < 0) return std::nullopt;
  const std::optional<FileStatus> status = status_of(file);
  close(file);
  return status;
}

int64_t read(Handle file, void* out, int64_t count) { return read_from(file, out, count, nullptr); }

int64_t read_at(Handle file, void* out, int64_t count, int64_t offset) {
  OVERLAPPED place = at(offset);
  return read_from(file, out, count, &place);
}

/// Always at the end, since `read_at` moves the file's position here.
int64_t write(Handle file, const void* bytes, int64_t count) {
  OVERLAPPED end = at(UINT64_MAX);
  DWORD put = 0;
  return ::WriteFile(native(file), bytes, at_most_int(count), &put, &end) != 0 ? int64_t{put} : -1;
}

bool truncate(Handle file, int64_t bytes) {
  LARGE_INTEGER end{};
  end.QuadPart = bytes;
  return ::SetFilePointerEx(native(file), end, nullptr, FILE_BEGIN) != 0 &&
         ::SetEndOfFile(native(file)) != 0;
}

bool sync(Handle file) { return ::FlushFileBuffers(native(file)) != 0; }

/// Windows enforces a lock against readers too, so the locked byte lies past any content.
bool lock(Handle file) {
  OVERLAPPED place = at(INT64_MAX);
  return ::LockFileEx(native(file), LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &place) != 0;
}

bool try_lock(Handle file) {
  OVERLAPPED place = at(INT64_MAX);
  return ::LockFileEx(native(file), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0,
                      &place) != 0 ||
         ::GetLastError() != ERROR_LOCK_VIOLATION;
}

bool matches_glob(const std::string& pattern, const std::string& text) {
  return ::PathMatchSpecA(text.c_str(), pattern.c_str()) != 0;
}

std::optional<std::filesystem::path> certificate_bundle() { return std::nullopt; }

std::filesystem::path own_program() {
  std::vector<wchar_t> path(UNICODE_STRING_MAX_CHARS);
  return {path.data(),
          path.data() + ::GetModuleFileNameW(nullptr, path.data(), UNICODE_STRING_MAX_CHARS)};
}

/// Only the decoders of files use children, and those are not built for Windows.
std::unique_ptr<Channel> Channel::to_child(const std::filesystem::path& /*program*/,
                                           const std::string& /*argument*/) {
  ::SetLastError(ERROR_NOT_SUPPORTED);
  return nullptr;
}

std::unique_ptr<Channel> Channel::to_parent() { return nullptr; }

}  // namespace percepta::os
