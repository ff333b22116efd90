// Tells the pictures in a request's JSON from its texts. A picture that was taken for a text would
// give a vector that looks right and means nothing, so whatever may be either is refused.
#pragma once

#include <string>
#include <string_view>

namespace percepta::server {

/// One input of a request.
struct Item {
  std::string name;  ///< What errors call it, such as "input[2]".
  bool is_file = false;
  std::string content;  ///< The text, or the file's bytes.
};

/// What the request says that a string is.
enum class Stated {
  kNothing,
  kText,         ///< A link is then text, but a picture is still refused.
  kLiteralText,  ///< The client insists.
  kPicture,
};

/// `cure_for_text` says how to send a string that only resembles a picture.
Item item_in(std::string_view text, const std::string& name, Stated stated,
             std::string_view cure_for_text);
/// Whether the text starts as a data URL in base64 does.
bool is_data_url(std::string_view text);

}  // namespace percepta::server
