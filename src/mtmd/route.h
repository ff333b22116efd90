// Sends each call of the interface to our function of that name, or to llama.cpp's own libmtmd.
//
// A function of ours takes our types where it serves only our handles, and the interface's opaque
// ones where it serves both kinds. Any other call is passed on, with our handles converted.
#pragma once

#include <tuple>

#include "mtmd/functions.h"
#include "mtmd/handover.h"

namespace percepta::mtmd {

template <class Function>
struct Signature;
template <class Returned, class... Taken>
struct Signature<Returned(Taken...)> {
  using Result = Returned;
  using Parameters = std::tuple<Taken...>;
};
template <class Function>
using Result = typename Signature<Function>::Result;
template <class Function, size_t Index>
using Parameter = std::tuple_element_t<Index, typename Signature<Function>::Parameters>;

template <class Own, class Declared>
concept StandsFor = std::is_same_v<Own, Declared> || std::is_same_v<Own, OwnPointer<Declared>>;

template <class Own, class Declared>
constexpr bool kImplements = false;
template <class OwnResult, class... Own, class DeclaredResult, class... Declared>
  requires(sizeof...(Own) == sizeof...(Declared))
constexpr bool kImplements<OwnResult(Own...), DeclaredResult(Declared...)> =
    StandsFor<OwnResult, DeclaredResult> && (StandsFor<Own, Declared> && ...);

/// What a name in `own` finds where we have no such function.
struct Lacking {};
template <class Declared>
inline constexpr bool kImplements<const Lacking, Declared> = true;

template <class Declared>
bool is_own(Declared argument) {
  if constexpr (HandlePointer<Declared>) return Handle::is_at(argument);
  return false;
}

template <class Own, class Declared>
bool accepts(Declared argument) {
  if constexpr (!std::is_same_v<Own, Declared>) return argument == nullptr || is_own(argument);
  return true;
}

template <class To, class From>
To cast(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else {
    return reinterpret_cast<To>(value);
  }
}

template <auto& Function, class... Declared>
auto dispatch(Lacking /*own*/, Declared... arguments) {
  return upstream::call<Function>(for_upstream(arguments)...);
}

template <auto& Function, class OwnResult, class... Own, class... Declared>
auto dispatch(OwnResult (*own)(Own...), Declared... arguments) {
  const bool is_upstreams = upstream::Running::on_this_thread() && !(is_own(arguments) || ...);
  if (is_upstreams || !(accepts<Own>(arguments) && ...))
    return dispatch<Function>(Lacking(), arguments...);
  if constexpr (std::is_void_v<OwnResult>) {
    own(cast<Own>(arguments)...);
  } else {
    return cast<decltype(Function(arguments...))>(own(cast<Own>(arguments)...));
  }
}

template <auto& Function, class... Declared>
auto route(auto own, Declared... arguments) noexcept -> decltype(Function(arguments...)) {
  using Returned = decltype(Function(arguments...));
  try {
    return dispatch<Function>(own, arguments...);
  } catch (const std::exception& error) {
    // Programs ask for defaults that they never use, and a real use will name the cause.
    if (sizeof...(arguments) > 0) report(GGML_LOG_LEVEL_ERROR, error.what());
  }
  if constexpr (std::is_integral_v<Returned> && std::is_signed_v<Returned>) {
    return -1;
  } else {
    return Returned();
  }
}

}  // namespace percepta::mtmd

/// Defines the interface's function `name`. The arguments are the names of its parameters.
#define PERCEPTA_EXPORT(name, parameters, ...)                                                    \
  namespace percepta::mtmd::lacking {                                                             \
  inline constexpr Lacking name;                                                                  \
  }                                                                                               \
  static_assert(percepta::mtmd::kImplements<decltype(percepta::mtmd::own::name), decltype(name)>, \
                #name " is declared differently");                                                \
  percepta::mtmd::Result<decltype(name)> name parameters {                                        \
    return percepta::mtmd::route<name>(percepta::mtmd::own::name __VA_OPT__(, ) __VA_ARGS__);     \
  }

namespace percepta::mtmd {
namespace lacking {}
namespace own {
using namespace lacking;  // NOLINT(google-build-using-namespace)
}
}  // namespace percepta::mtmd
