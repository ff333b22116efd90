// Writing rows and pictures to files.
#include "api/guard.h"
#include "api/handles.h"
#include "base/file.h"
#include "base/numbers.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "io/picture.h"

namespace percepta::api {
namespace {

template <auto kWrite>
percepta_status save(const char* path, const float* rows, int64_t count, int64_t width) {
  return guarded([&] {
    if (!checked_product(std::array<int64_t, 3>{count, width, sizeof(float)}))
      fail(Fault::kArgument, "[{}, {}] is not a valid shape", count, width);
    kWrite(required(path, "path"), required(rows, "rows"), count, width);
  });
}

}  // namespace
}  // namespace percepta::api

using namespace percepta;       // NOLINT(google-build-using-namespace)
using namespace percepta::api;  // NOLINT(google-build-using-namespace)

percepta_status percepta_save_npy(const char* path, const float* rows, int64_t count,
                                  int64_t width) {
  return save<formats::write_npy>(path, rows, count, width);
}

percepta_status percepta_save_safetensors(const char* path, const float* rows, int64_t count,
                                          int64_t width) {
  return save<formats::write_safetensors>(path, rows, count, width);
}

percepta_status percepta_draw(const percepta_plan* plan, const float* rows, const char* path) {
  return guarded([&] {
    const PlannedInput& planned = required(plan, "plan")->planned;
    const media::Image sheet = with_input_name(
        planned.name, [&] { return planned.content().illustrate(required(rows, "rows")); });
    write_file(required(path, "path"), {io::encode_png(sheet)});
  });
}
