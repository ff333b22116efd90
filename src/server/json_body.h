// Reads the fields of a request's JSON. Whatever is wrong with one is refused by the field's name.
#pragma once

#include "describe/json.h"

namespace percepta::server {

using namespace describe;  // NOLINT(google-build-using-namespace): every route writes JSON.

inline constexpr size_t kMostInputs = 2048;  // OpenAI has the same limit.

inline constexpr std::string_view kCureForTokenIds =
    "LangChain sends them unless it is given check_embedding_ctx_length=False";

[[noreturn]] void refuse(const std::string& name, std::string_view why);

/// The parser's buffers and its result together take at most so many times the bytes of the text.
inline constexpr double kParsingBytesPerByte = 6;

/// Takes time in proportion to the text.
Json parse_body(std::string_view body);
/// Returns null if the member is absent.
const Json& member(const Json& object, const char* key);
std::string_view string_in(const Json& value, const std::string& name);
/// Returns "" if the member is absent.
std::string_view choice_of(const Json& body, const char* key,
                           const std::vector<std::string_view>& choices);
/// Returns `fallback` if the member is absent.
bool flag_of(const Json& body, const char* key, bool fallback);
/// Refuses an object with a member that is neither null nor among `known`, since one that was
/// ignored would give a reply that only seems right.
void require_known_members(const Json& object, const std::string& name,
                           const std::vector<std::string_view>& known);

}  // namespace percepta::server
