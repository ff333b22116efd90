#define NOMINMAX
#include <windows.h>
// It needs the types of the header above.
#include <psapi.h>

#include <algorithm>
#include <vector>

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

int64_t process_id() { return ::GetCurrentProcessId(); }

void call_after_fork(void (* /*handler*/)()) {}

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

std::error_code last_error() {
  return {static_cast<int>(::GetLastError()), std::system_category()};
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
  if (::GetFileType(native(file)) != FILE_TYPE_DISK) return FileStatus{0, 0};
  BY_HANDLE_FILE_INFORMATION info{};
  if (::GetFileInformationByHandle(native(file), &info) == 0) return std::nullopt;
  const FILETIME time = info.ftLastWriteTime;
  return FileStatus{joined(info.nFileSizeHigh, info.nFileSizeLow),
                    joined(time.dwHighDateTime, time.dwLowDateTime)};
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

bool truncate(Handle file) {
  return ::SetFilePointerEx(native(file), {}, nullptr, FILE_BEGIN) != 0 &&
         ::SetEndOfFile(native(file)) != 0;
}

bool sync(Handle file) { return ::FlushFileBuffers(native(file)) != 0; }

bool lock(Handle file) {
  OVERLAPPED start = at(0);
  return ::LockFileEx(native(file), LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &start) != 0;
}

std::optional<std::filesystem::path> certificate_bundle() { return std::nullopt; }

}  // namespace percepta::os
