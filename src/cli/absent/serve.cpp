// Takes the place of the server in a build without its libraries.
#include "cli/commands.h"

namespace percepta::cli {

int serve(const Arguments& /*given*/) {
  throw Error(PERCEPTA_ERROR_ARGUMENT,
              "this build has no server; configure it with -DPERCEPTA_SERVER=ON");
}

}  // namespace percepta::cli
