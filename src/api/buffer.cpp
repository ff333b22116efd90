// Memory for rows, on an encoder's device.
#include "api/guard.h"
#include "api/handles.h"

namespace {

struct OwningBuffer : percepta_buffer {
  std::shared_ptr<float> owner;
};

}  // namespace

using namespace percepta;       // NOLINT(google-build-using-namespace)
using namespace percepta::api;  // NOLINT(google-build-using-namespace)

percepta_status percepta_allocate(const percepta_encoder* encoder, size_t capacity,
                                  const percepta_buffer** buffer) {
  return guarded([&] {
    constexpr size_t kMostFloats = size_t{1} << 48;
    *required(buffer, "buffer") = nullptr;
    if (capacity == 0 || capacity > kMostFloats)
      fail(Fault::kArgument, "capacity is {}, but must be between 1 and {}", capacity, kMostFloats);
    const backends::Backend& backend =
        *required(encoder, "encoder")->view->encoder().device().backend;
    const auto [floats, cuda_device] = backend.allocate(static_cast<int64_t>(capacity));
    *buffer = new OwningBuffer{{floats.get(), capacity, cuda_device.value_or(-1)}, floats};
  });
}

void percepta_buffer_free(const percepta_buffer* buffer) {
  delete static_cast<const OwningBuffer*>(buffer);
}
