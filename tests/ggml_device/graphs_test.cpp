// Graphs in the forms that llama.cpp builds, on the ggml device and on ggml's CPU alone.
#include <ggml-cpp.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <random>
#include <utility>

#include "ggml_device/load_device.h"

namespace percepta::testing {
namespace {

using Tensor = ggml_tensor*;
using Shape = std::array<int64_t, 4>;
using Mask = std::function<float(int64_t query, int64_t key)>;
constexpr float kHidden = -INFINITY;

/// A model's weights and its back ends, on which several graphs may run in turn.
class Model {
 public:
  explicit Model(const char* precision) {
    if (precision != nullptr) {
      ::setenv("PERCEPTA_PRECISION", precision, 1);
      backends_.emplace_back(ggml_backend_dev_init(load_device(), nullptr));
    }
    backends_.emplace_back(ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr));
  }

  operator ggml_context*() { return nodes_.get(); }  // NOLINT(google-explicit-constructor)

  Tensor weight(const char* name, Shape shape, ggml_type type = GGML_TYPE_F32) {
    ggml_context* const context = contexts_.emplace_back(new_context(1)).get();
    Tensor tensor = ggml_set_name(ggml_new_tensor(context, type, 4, shape.data()), name);
    ggml_backend_buffer_set_usage(
        buffers_.emplace_back(ggml_backend_alloc_ctx_tensors(context, backends_[0].get())).get(),
        GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    std::normal_distribution<float> normal(0, shape[1] > 1 ? 1 / std::sqrt(shape[0]) : 1);
    fill(tensor, [&](int64_t /*row*/, int64_t /*column*/) { return normal(random_); });
    return tensor;
  }

  Tensor input(Shape shape, ggml_type type = GGML_TYPE_F32, const Mask& values = nullptr) {
    Tensor tensor = ggml_new_tensor(*this, type, 4, shape.data());
    ggml_set_input(tensor);
    const Mask noise = [this](int64_t /*row*/, int64_t /*column*/) {
      return std::normal_distribution<float>()(random_);
    };
    inputs_.emplace_back(tensor, values ? values : noise);
    return tensor;
  }

  Tensor linear(Tensor x, int64_t outputs) {
    return ggml_add(*this, ggml_mul_mat(*this, weight("v.weight", {x->ne[0], outputs, 1, 1}), x),
                    weight("v.bias", {outputs, 1, 1, 1}));
  }

  /// The values of all the results, or none if computing fails.
  std::vector<float> compute(const std::vector<Tensor>& results) {
    ggml_cgraph* const graph = ggml_new_graph(*this);
    for (Tensor result : results) {
      ggml_set_output(result);
      ggml_build_forward_expand(graph, result);
    }
    std::vector<ggml_backend_t> backends;
    backends.reserve(backends_.size());
    for (const ggml_backend_ptr& backend : backends_) backends.push_back(backend.get());
    const ggml_backend_sched_ptr scheduler(ggml_backend_sched_new(
        backends.data(), nullptr, static_cast<int>(backends.size()), 2048, false, true));
    ggml_backend_sched_alloc_graph(scheduler.get(), graph);
    for (const auto& [tensor, values] : std::exchange(inputs_, {})) fill(tensor, values);
    if (ggml_backend_sched_graph_compute(scheduler.get(), graph) != GGML_STATUS_SUCCESS) return {};
    std::vector<float> values;
    for (Tensor result : results) {
      const auto* const first = static_cast<const float*>(result->data);
      values.insert(values.end(), first, first + ggml_nelements(result));
    }
    return values;
  }

 private:
  static ggml_context* new_context(size_t tensors) {
    return ggml_init({.mem_size = tensors * ggml_tensor_overhead(), .no_alloc = true});
  }

  static void fill(Tensor tensor, const Mask& value_at) {
    const int64_t columns = tensor->ne[0];
    std::vector<float> values(ggml_nelements(tensor));
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = value_at(i / columns, i % columns);
    if (tensor->type != GGML_TYPE_I32) {
      ggml_quantize_chunk(tensor->type, values.data(), tensor->data, 0, ggml_nrows(tensor), columns,
                          nullptr);
      return;
    }
    std::ranges::copy(values, static_cast<int32_t*>(tensor->data));
  }

  std::mt19937 random_{7};
  std::vector<ggml_backend_ptr> backends_;
  ggml_context_ptr nodes_{new_context(4096)};
  std::vector<ggml_context_ptr> contexts_;
  std::vector<ggml_backend_buffer_ptr> buffers_;
  std::vector<std::pair<Tensor, Mask>> inputs_;
};

using Build = std::function<std::vector<Tensor>(Model&)>;

double error_of(const Build& build, const char* precision) {
  Model alone(nullptr);
  Model with_device(precision);
  const std::vector<float> wanted = alone.compute(build(alone));
  const std::vector<float> values = with_device.compute(build(with_device));
  if (values.empty() || values.size() != wanted.size()) return NAN;
  double difference = 0;
  double length = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    difference += std::pow(double{values[i]} - wanted[i], 2);
    length += std::pow(wanted[i], 2);
  }
  return std::sqrt(difference / length);
}

/// ggml's own GELU and flash attention go through f16, and so are this far from exact.
constexpr double kRounding = 2e-3;

struct AttentionCase {
  const char* name;
  Mask mask;
  bool is_taken = true;
  int64_t queries = 150;
  int64_t keys = 150;
  int64_t key_heads = 4;
  int64_t batch = 1;
};

Mask seeing(const std::function<bool(int64_t, int64_t)>& is_seen, float hidden = kHidden) {
  return [=](int64_t query, int64_t key) { return is_seen(query, key) ? 0 : hidden; };
}

const std::vector<AttentionCase>& attention_cases() {
  static const std::vector<AttentionCase> cases{
      {"no mask", nullptr},
      {"a batch, with fewer key heads", nullptr, true, 40, 70, 2, 3},
      {"windows", seeing([](auto q, auto k) { return q / 32 == k / 32; })},
      {"windows in a batch", seeing([](auto q, auto k) { return q / 9 == k / 9; }, -1e9F), true, 45,
       45, 4, 2},
      {"causal", seeing([](auto q, auto k) { return k <= q; })},
      {"a sliding window in a batch",
       seeing([](auto q, auto k) { return k <= q + 3 && k > q - 20; }), true, 150, 150, 4, 2},
      {"causal windows", seeing([](auto q, auto k) { return k <= q && q / 50 == k / 50; })},
      {"chunks that see the one before",
       seeing([](auto q, auto k) { return k / 12 <= q / 12 && k / 12 + 1 >= q / 12; })},
      {"padded keys", seeing([](auto /*q*/, auto k) { return k < 50; }), true, 30, 70},
      {"two runs of keys", seeing([](auto q, auto k) { return k == 0 || q / 32 == k / 32; }),
       false},
      {"a bias", [](int64_t q, int64_t k) { return static_cast<float>(q * k % 5); }, false},
      {"causal after a cache", seeing([](auto q, auto k) { return k <= q + 40; }), false, 30, 70},
  };
  return cases;
}

Tensor attend(Model& model, const AttentionCase& sizes, bool is_flash) {
  constexpr int64_t kWidth = 24;
  const auto heads_of = [&](int64_t heads, int64_t positions) {
    // The weight makes the nodes a projector's.
    return ggml_mul(model, model.input({kWidth, heads, positions, sizes.batch}),
                    model.weight("v.gain", {kWidth, 1, 1, 1}));
  };
  Tensor q = ggml_permute(model, heads_of(4, sizes.queries), 0, 2, 1, 3);
  Tensor k = ggml_permute(model, heads_of(sizes.key_heads, sizes.keys), 0, 2, 1, 3);
  Tensor v = heads_of(sizes.key_heads, sizes.keys);
  Tensor mask = sizes.mask ? model.input({sizes.keys, sizes.queries, 1, 1},
                                         is_flash ? GGML_TYPE_F16 : GGML_TYPE_F32, sizes.mask)
                           : nullptr;
  if (is_flash) {
    k = ggml_cast(model, k, GGML_TYPE_F16);
    v = ggml_cast(model, ggml_permute(model, v, 0, 2, 1, 3), GGML_TYPE_F16);
    return ggml_flash_attn_ext(model, q, k, v, mask, 0.2F, 0, 0);
  }
  v = ggml_cont(model, ggml_permute(model, v, 1, 2, 0, 3));
  return ggml_mul_mat(model, v, ggml_soft_max_ext(model, ggml_mul_mat(model, k, q), mask, 0.2F, 0));
}

TEST(GgmlDevice, AttendsInBothFormsUnderAnyMask) {
  for (const AttentionCase& sizes : attention_cases()) {
    for (const bool is_flash : {false, true}) {
      SCOPED_TRACE(std::string(sizes.name) + (is_flash ? ", flash" : ""));
      const Build build = [&](Model& model) { return std::vector{attend(model, sizes, is_flash)}; };
      EXPECT_LT(error_of(build, "f32"), is_flash ? kRounding : 1e-5);
      // What is left to ggml has its very bits, and what the kernels take has bf16's rounding.
      const double narrow = error_of(build, "bf16");
      EXPECT_EQ(narrow > 0, sizes.is_taken);
      EXPECT_LT(narrow, 1e-2);
    }
  }
}

TEST(GgmlDevice, WritesEachValueThatAnotherNodeOrTheProgramReads) {
  const Build build = [](Model& model) {
    Tensor x = model.input({32, 20, 1, 1});
    Tensor biased = model.linear(x, 32);
    Tensor scores = ggml_mul_mat(model, biased, ggml_relu(model, biased));
    Tensor weights = ggml_soft_max(model, scores);
    Tensor mixed = ggml_mul_mat(model, ggml_cont(model, ggml_transpose(model, biased)), weights);
    Tensor normed = ggml_norm(model, mixed, 1e-5F);
    Tensor scaled = ggml_mul(model, normed, model.weight("v.gain", {32, 1, 1, 1}));
    return std::vector{ggml_add(model, scaled, normed), weights, biased->src[0]};
  };
  EXPECT_LT(error_of(build, "f32"), 1e-5);
}

/// ggml's allocator reuses memory as soon as it can, so random blocks meet every kind of overlap.
TEST(GgmlDevice, FusesRandomBlocksRightly) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    const Build build = [&](Model& model) {
      std::mt19937 random(seed);
      const int64_t width = 24 + 8 * (random() % 3);
      const auto gain = [&] { return model.weight("v.gain", {width, 1, 1, 1}); };
      Tensor x = model.linear(model.input({width, 50 + 100 * int64_t{seed % 3}, 2, 1}), width);
      Tensor residual = x;
      for (int step = 0; step < 14; ++step) {
        const std::array<std::function<Tensor()>, 10> choices{
            [&] { return model.linear(x, width); },
            [&] { return ggml_silu(model, model.linear(x, width)); },
            [&] { return model.linear(ggml_gelu_erf(model, model.linear(x, 2 * width)), width); },
            [&] { return residual = ggml_add(model, model.linear(x, width), residual); },
            [&] { return residual = ggml_add(model, residual, model.linear(x, width)); },
            [&] {
              return ggml_add(model, ggml_mul(model, ggml_norm(model, x, 1), gain()), gain());
            },
            [&] { return ggml_mul(model, ggml_rms_norm(model, x, 1), gain()); },
            [&] { return ggml_swiglu_split(model, ggml_tanh(model, x), model.linear(x, width)); },
            [&] {
              return ggml_reglu_swapped(model, model.linear(ggml_sigmoid(model, x), 2 * width));
            },
            [&] { return ggml_clamp(model, model.linear(x, width), -1, 2); }};
        x = choices[random() % choices.size()]();
      }
      return std::vector{x};
    };
    EXPECT_LT(error_of(build, "f32"), 1e-5) << seed;
  }
}

TEST(GgmlDevice, MultipliesRowsOfAnyLayoutByWeightsOfAnyType) {
  for (const ggml_type type : {GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_K,
                               GGML_TYPE_Q6_K, GGML_TYPE_IQ4_NL}) {
    const Build build = [&](Model& model) {
      Tensor rows = ggml_permute(model, model.input({256, 3, 11, 2}), 0, 2, 1, 3);
      return std::vector{
          ggml_mul_mat(model, model.weight("a.weight", {256, 300, 1, 1}, type), rows)};
    };
    for (const char* precision : {"f32", "int16", "bf16", "int8"}) {
      const double error = error_of(build, precision);
      EXPECT_LT(error, 2e-2) << ggml_type_name(type) << " " << precision;
      EXPECT_EQ(error == 0, type == GGML_TYPE_IQ4_NL);  // That type is left to ggml.
    }
  }
}

TEST(GgmlDevice, LeavesTheLanguageModelAndSpeechGeneratorsAlone) {
  for (const char* name : {"blk.0.ffn_up.weight", "output.weight", "a.gen.head.weight", "mm.0"}) {
    const Build build = [&](Model& model) {
      Tensor weight = model.weight(name, {256, 64, 1, 1});
      return std::vector{
          ggml_gelu(model, ggml_mul_mat(model, weight, model.input({256, 9, 1, 1})))};
    };
    EXPECT_EQ(error_of(build, "int8") > 0, std::string_view(name) == "mm.0") << name;
  }
}

Tensor rows_of_table(Model& model, Tensor table) {
  const Mask indices = [](int64_t /*row*/, int64_t column) {
    return static_cast<float>(90 * column);
  };
  return ggml_get_rows(model, table, model.input({3, 1, 1, 1}, GGML_TYPE_I32, indices));
}

TEST(GgmlDevice, KeepsAWeightThatItsGraphAlsoReads) {
  const Build build = [](Model& model) {
    Tensor table = model.weight("v.table", {256, 256, 1, 1});
    Tensor product = ggml_mul_mat(model, table, model.input({256, 3, 1, 1}));
    return std::vector{ggml_add(model, product, rows_of_table(model, table))};
  };
  EXPECT_LT(error_of(build, "f32"), 1e-5);
}

TEST(GgmlDevice, FailsRatherThanReadAWeightThatItHasDiscarded) {
  Model model("f32");
  Tensor table = model.weight("v.table", {256, 256, 1, 1});
  const Mask ones = [](int64_t /*row*/, int64_t /*column*/) { return 1.0F; };
  const auto multiply = [&] {
    return model.compute(
        {ggml_mul_mat(model, table, model.input({256, 3, 1, 1}, GGML_TYPE_F32, ones))});
  };
  const std::vector<float> first = multiply();
  ASSERT_FALSE(first.empty());
  EXPECT_TRUE(model.compute({rows_of_table(model, table)}).empty());
  EXPECT_EQ(multiply(), first);
}

}  // namespace
}  // namespace percepta::testing
