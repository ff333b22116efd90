// Computes chunks' rows. The first chunk of an input has all of it encoded, in one batch.
#include <fmt/format.h>

#include "mtmd/handles.h"

struct mtmd_batch {
  mtmd_context* context;
  std::vector<const mtmd_input_chunk*> chunks;
  int64_t rows = 0;
  std::map<const mtmd_input_chunk*, std::vector<float>> results;
};

namespace percepta::mtmd {
namespace {

/// Afterwards the context has the rows of just these inputs.
void encode_inputs(mtmd_context& context, const std::vector<const mtmd_image_tokens*>& wanted) {
  decltype(context.latest) of_inputs;
  std::vector<Plan> plans;
  std::vector<float*> buffers;
  std::vector<size_t> capacities;
  for (const mtmd_image_tokens* tokens : wanted) {
    require(tokens->input != nullptr, "a placeholder has no data to encode");
    of_inputs.insert(context.latest.extract(tokens->input));
    const auto [entry, is_new] = of_inputs.try_emplace(tokens->input);
    if (!is_new) continue;
    const Plan& plan = plans.emplace_back(tokens->input->plan);
    entry->second = {plan.info().rows, plan.info().width, std::vector<float>(plan.size())};
    buffers.push_back(entry->second.values.data());
    capacities.push_back(plan.size());
  }
  const std::vector<Ticket> tickets = Plan::submit(plans, buffers, capacities);
  for (size_t i = 0; i < tickets.size(); ++i) {
    tickets[i].wait();
    if (const percepta_ticket_info info = tickets[i].poll();
        context.prints_timings && info.cached == 0) {
      report(GGML_LOG_LEVEL_INFO, fmt::format("encoded {} rows in {:.0f} ms", plans[i].info().rows,
                                              1000 * info.seconds));
    }
  }
  context.latest = std::move(of_inputs);
}

/// They are copies, since callers are handed memory that they may write to.
std::vector<std::vector<float>> rows_of(mtmd_context& context,
                                        const std::vector<const mtmd_image_tokens*>& wanted) {
  encode_inputs(context, wanted);
  std::vector<std::vector<float>> results;
  for (const mtmd_image_tokens* tokens : wanted) {
    const Rows& rows = context.latest.at(tokens->input);
    results.emplace_back(rows[tokens->span.first_row],
                         rows[tokens->span.first_row + tokens->span.rows]);
  }
  for (const mtmd_image_tokens* tokens : wanted) {
    // An input of one chunk has no further one to be kept for.
    if (tokens->span.rows == tokens->input->plan.info().rows) context.latest.erase(tokens->input);
  }
  return results;
}

int32_t encode(mtmd_context& context, const mtmd_image_tokens& tokens) {
  return or_else(1, [&] {
    context.output = std::move(rows_of(context, {&tokens}).front());
    return 0;
  });
}

}  // namespace
}  // namespace percepta::mtmd

using namespace percepta::mtmd;  // NOLINT(google-build-using-namespace)

int32_t mtmd_encode(mtmd_context* ctx, const mtmd_image_tokens* image_tokens) {
  return encode(*ctx, *image_tokens);
}

int32_t mtmd_encode_chunk(mtmd_context* ctx, const mtmd_input_chunk* chunk) {
  return chunk->type == MTMD_INPUT_CHUNK_TYPE_TEXT ? 0 : encode(*ctx, chunk->media);
}

float* mtmd_get_output_embd(mtmd_context* ctx) { return ctx->output.data(); }

mtmd_batch* mtmd_batch_init(mtmd_context* ctx) { return new (std::nothrow) mtmd_batch{ctx}; }
void mtmd_batch_free(mtmd_batch* batch) { delete batch; }

int32_t mtmd_batch_add_chunk(mtmd_batch* batch, const mtmd_input_chunk* chunk) {
  return or_else(1, [&] {
    constexpr int32_t kFull = 2;
    require(chunk->type != MTMD_INPUT_CHUNK_TYPE_TEXT, "a batch takes no text");
    const int64_t rows = batch->rows + chunk->media.span.rows;
    if (!batch->chunks.empty() && rows > batch->context->most_batch_rows) return kFull;
    batch->chunks.push_back(chunk);
    batch->rows = rows;
    return 0;
  });
}

int32_t mtmd_batch_encode(mtmd_batch* batch) {
  return or_else(1, [&] {
    std::vector<const mtmd_image_tokens*> wanted;
    wanted.reserve(batch->chunks.size());
    for (const mtmd_input_chunk* chunk : batch->chunks) wanted.push_back(&chunk->media);
    std::vector<std::vector<float>> results = rows_of(*batch->context, wanted);
    for (size_t i = 0; i < results.size(); ++i)
      batch->results[batch->chunks[i]] = std::move(results[i]);
    return 0;
  });
}

float* mtmd_batch_get_output_embd(mtmd_batch* batch, const mtmd_input_chunk* chunk) {
  const auto found = batch->results.find(chunk);
  return found != batch->results.end() ? found->second.data() : nullptr;
}
