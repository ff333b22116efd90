// Converting and quantizing models.
#include "runtime/convert.h"

#include "api/guard.h"
#include "api/locate.h"
#include "api/options.h"

using namespace percepta;       // NOLINT(google-build-using-namespace)
using namespace percepta::api;  // NOLINT(google-build-using-namespace)

percepta_status percepta_write_gguf(const char* model, const char* path, const char* type,
                                    const percepta_options* options, const percepta_hooks* hooks,
                                    percepta_written* written) {
  return guarded([&] {
    percepta_options chosen = current_version_of(options);
    chosen.headers_only = 0;
    const runtime::Options of_runtime = runtime_options_of(chosen);
    const percepta_hooks told = current_version_of(hooks);
    if (written != nullptr) size_of(*written);  // A wrong one must fail before a file is written.
    const auto progress = [&](double done) {
      if (told.progress != nullptr && told.progress(done, told.user) != 0)
        fail(Fault::kCancelled, "{}: writing was cancelled, and nothing has changed", path);
    };
    const runtime::ConvertOptions how{required(type, "type"), of_runtime.threads, progress,
                                      of_runtime.binding()};
    const std::filesystem::path output = required(path, "path");
    with_model(required(model, "model"), chosen, of_runtime.log, [&](const formats::Model& opened) {
      const runtime::Conversion done = runtime::convert(opened, output, how);
      if (written != nullptr) {
        fill(*written, {0, done.bytes_before, done.bytes, done.tensors, done.narrowed,
                        done.kept_wider, done.error, done.worst_error});
      }
    });
  });
}
