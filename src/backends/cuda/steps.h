// How each node becomes kernels.
#pragma once

#include <functional>

#include "backends/cuda/shared.h"
#include "base/numbers.h"
#include "graph/arena.h"

namespace percepta::backends::cuda {

/// What one run of one step works on. When a step is made, only the shapes and types are known.
struct Frame {
  std::vector<Matrix> inputs;
  Matrix output;
  bool is_aligned = true;  ///< Whether every row of those starts on 16 bytes.
  std::byte* pieces = nullptr;
  std::byte* tables = nullptr;
  std::byte* scratch = nullptr;
  std::byte* workspace = nullptr;  ///< cuBLASLt's.
  cudaStream_t stream = nullptr;
};

using Step = std::function<void(const Frame&)>;

template <class Value>
struct Table {
  int64_t offset = 0;

  Value* in(const Frame& frame) const { return reinterpret_cast<Value*>(frame.tables + offset); }
};

/// The indices, angles and so on of one program. They travel to its lane as one, so that a new
/// shape allocates nothing on the GPU.
class Tables {
 public:
  /// `make` gives the values, and is called once for each `variant` of the table of `owner`.
  template <class Make>
  auto add(const void* owner, int variant, const Make& make) {
    const auto [entry, is_new] = offsets_.try_emplace({owner, variant}, std::ssize(bytes_));
    if (is_new) {
      const auto& values = make();
      const auto added = std::as_bytes(std::span(values));
      bytes_.insert(bytes_.end(), added.begin(), added.end());
      bytes_.resize(round_up(bytes_.size(), 16));
    }
    return Table<typename std::decay_t<decltype(make())>::value_type>{entry->second};
  }

  template <class Value>
  Table<Value> add(const std::vector<Value>& values) {
    return add(&values, 0, [&] { return std::span(values); });
  }

  std::vector<std::byte> bytes() && { return std::move(bytes_); }

 private:
  std::map<std::pair<const void*, int>, int64_t> offsets_;
  std::vector<std::byte> bytes_;
};

/// What a step is made from.
struct Supplies {
  Shared& shared;
  Tables& tables;
};

class ConvolutionTable {
 public:
  ConvolutionTable() = default;
  ConvolutionTable(const graph::ConvWindow& window, Tables& tables);

  Covered in(const Frame& frame) const { return {rows_.in(frame), cells_}; }

 private:
  Table<int32_t> rows_;
  int cells_ = 0;
};

class RotaryTable {
 public:
  RotaryTable() = default;
  RotaryTable(const graph::Rotations& rotations, Tables& tables);

  Angles in(const Frame& frame) const;

 private:
  Matrix shape_;
  Table<float> cosines_;
  Table<float> sines_;
};

/// Pads the rows of patches and of linears to what a product reads, so that none is copied for
/// that. Their steps fill the padding with finite values, which meet a weight's zeros.
int64_t padded_rows(const graph::Node& node, graph::Type type);

int64_t scratch_bytes_of(const graph::Node& node, const Frame& shapes, const Shared& shared);

/// Null for a node that computes nothing. The node must outlive it.
Step make_step(const graph::Node& node, const Frame& shapes, const Supplies& supplies);

// The two ops with files of their own.
int64_t scratch_bytes_of(const graph::Linear& op, const Frame& shapes, const Shared& shared);
Step make_step(const graph::Linear& op, const Frame& shapes, const Supplies& supplies);
int64_t scratch_bytes_of(const graph::Attention& op, const Frame& shapes, const Shared& shared);
Step make_step(const graph::Attention& op, const Frame& shapes, const Supplies& supplies);

}  // namespace percepta::backends::cuda
