// Takes the place of the hub's client in a build without libcurl.
#include "io/hub.h"

#include "base/error.h"

namespace percepta::io {

void with_repository(const HubRequest& request,
                     const std::function<void(const HubFiles&)>& /*use*/) {
  fail(Fault::kArgument,
       "{}: there is no such file or folder, and this build cannot fetch models; download it, or "
       "configure the build with -DPERCEPTA_IO=ON -DPERCEPTA_HUB=ON",
       request.repository);
}

}  // namespace percepta::io
