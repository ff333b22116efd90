// Tells our handles from those of llama.cpp's own libmtmd, which callers get unwrapped.
#pragma once

#include <mtmd-helper.h>

#include <type_traits>

namespace percepta::mtmd {

/// The first base of all that we give out. Its address is on record while it lives.
class Handle {
 public:
  Handle();
  Handle(const Handle& /*other*/) : Handle() {}
  Handle& operator=(const Handle& /*other*/) = default;
  ~Handle();

  static bool is_at(const void* address);
};

struct Batch;
struct Bitmap;
struct Chunk;
struct Chunks;
struct Context;
struct ImageTokens;

/// Our type for one of the interface's opaque ones.
Batch own_type(mtmd_batch*);
Bitmap own_type(mtmd_bitmap*);
Chunk own_type(mtmd_input_chunk*);
Chunks own_type(mtmd_input_chunks*);
Context own_type(mtmd_context*);
ImageTokens own_type(mtmd_image_tokens*);

template <class Pointer>
using Pointee = std::remove_const_t<std::remove_pointer_t<Pointer>>;
template <class Pointer>
using OwnType = decltype(own_type(static_cast<Pointee<Pointer>*>(nullptr)));

template <class Pointer>
concept HandlePointer = std::is_pointer_v<Pointer> && requires { typename OwnType<Pointer>; };

template <HandlePointer Pointer>
using OwnPointer = std::conditional_t<std::is_const_v<std::remove_pointer_t<Pointer>>,
                                      const OwnType<Pointer>*, OwnType<Pointer>*>;

/// Null unless it is ours.
template <HandlePointer Pointer>
OwnPointer<Pointer> as_own(Pointer handle) {
  return Handle::is_at(handle) ? reinterpret_cast<OwnPointer<Pointer>>(handle) : nullptr;
}

template <HandlePointer Pointer>
Pointer as_handle(OwnPointer<Pointer> own) {
  return reinterpret_cast<Pointer>(own);
}

}  // namespace percepta::mtmd
