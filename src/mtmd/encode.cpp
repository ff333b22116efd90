// Computes chunks' rows, alone or in batches.
#include "mtmd/functions.h"
#include "mtmd/handles.h"

namespace percepta::mtmd {
namespace {

/// The rows are a copy, since callers are handed memory that they may write to.
std::vector<float> rows_of(Context& context, const ImageTokens& tokens) {
  require(tokens.input != nullptr, "a placeholder has no data to encode");
  return context.encodings.rows_of(tokens.input, context.planner, tokens.span.first_row,
                                   tokens.span.rows, context.width);
}

int32_t encode(Context& context, const ImageTokens& tokens) {
  context.output = rows_of(context, tokens);
  return 0;
}

double flops_of(const ImageTokens& tokens) {
  if (tokens.input == nullptr) return 0;
  return tokens.input->flops * static_cast<double>(tokens.span.rows) /
         static_cast<double>(tokens.input->rows);
}

}  // namespace

int32_t own::mtmd_encode(Context* context, const mtmd_image_tokens* tokens) {
  return or_else(1, [&] {
    const ImageTokens* const ours = as_own(tokens);
    return ours ? encode(*context, *ours) : context->encode_upstream<::mtmd_encode>(tokens);
  });
}

int32_t own::mtmd_encode_chunk(Context* context, const mtmd_input_chunk* chunk) {
  return or_else(1, [&] {
    const Chunk* const ours = as_own(chunk);
    if (ours == nullptr) return context->encode_upstream<::mtmd_encode_chunk>(chunk);
    return ours->type == MTMD_INPUT_CHUNK_TYPE_TEXT ? 0 : encode(*context, ours->media);
  });
}

float* own::mtmd_get_output_embd(Context* context) {
  if (context->output) return context->output->data();
  return upstream::call<::mtmd_get_output_embd>(context->companion.get(Companion::kItsChunks));
}

Batch* own::mtmd_batch_init(Context* context) { return new Batch{.context = context}; }
void own::mtmd_batch_free(Batch* batch) { delete batch; }

int32_t own::mtmd_batch_add_chunk(Batch* batch, const mtmd_input_chunk* chunk) {
  return or_else(1, [&] {
    constexpr int32_t kFull = 2;
    constexpr int32_t kOfAnotherKind = 3;
    const Chunk* const ours = as_own(chunk);
    if (ours != nullptr ? batch->twin != nullptr : !batch->members.empty()) return kOfAnotherKind;
    if (ours == nullptr) {
      if (!batch->twin) {
        batch->twin.reset(upstream::call<::mtmd_batch_init>(
            batch->context->companion.get(Companion::kItsChunks)));
      }
      return upstream::call<::mtmd_batch_add_chunk>(batch->twin.get(), chunk);
    }
    require(ours->type != MTMD_INPUT_CHUNK_TYPE_TEXT, "a batch takes no text");
    const int64_t rows = batch->rows + ours->media.span.rows;
    const double flops = batch->flops + flops_of(ours->media);
    // llama-server notices a hang-up only between batches, so one takes a fraction of a second.
    constexpr double kMostFlops = 5e10;
    if (!batch->members.empty() && (rows > batch->context->most_batch_rows || flops > kMostFlops))
      return kFull;
    batch->flops = flops;
    batch->members.push_back(&ours->media);
    batch->rows = rows;
    return 0;
  });
}

int32_t own::mtmd_batch_encode(Batch* batch) {
  return or_else(1, [&] {
    if (batch->twin) return upstream::call<::mtmd_batch_encode>(batch->twin.get());
    for (const ImageTokens* member : batch->members)
      batch->results[member] = rows_of(*batch->context, *member);
    return 0;
  });
}

float* own::mtmd_batch_get_output_embd(Batch* batch, const mtmd_input_chunk* chunk) {
  const Chunk* const ours = as_own(chunk);
  if (ours == nullptr) {
    return batch->twin ? upstream::call<::mtmd_batch_get_output_embd>(batch->twin.get(), chunk)
                       : nullptr;
  }
  const auto found = batch->results.find(&ours->media);
  return found != batch->results.end() ? found->second.data() : nullptr;
}

}  // namespace percepta::mtmd
