#include "server/page.h"

namespace percepta::server {
namespace {

constexpr std::string_view kMarkup =
#include <index.html.inc>
    ;
constexpr std::string_view kScript =
#include <page.js.inc>
    ;
constexpr std::string_view kStyle =
#include <page.css.inc>
    ;

/// The browser then loads nothing from elsewhere, and refuses to parse any text as markup.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; media-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'";

}  // namespace

Reply page_at(std::string_view path) {
  const auto [body, type] = path.ends_with(".js")    ? std::pair(kScript, "text/javascript")
                            : path.ends_with(".css") ? std::pair(kStyle, "text/css")
                                                     : std::pair(kMarkup, "text/html");
  return {.body = std::string(body),
          .type = std::string(type) + "; charset=utf-8",
          .headers = {{"Content-Security-Policy", kPolicy},
                      {"Referrer-Policy", "same-origin"},
                      {"Cache-Control", "no-cache"}}};
}

}  // namespace percepta::server
