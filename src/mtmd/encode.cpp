// Computes chunks' rows. The first chunk of an input has all of it encoded, in one batch.
#include <fmt/format.h>

#include <mutex>
#include <span>

#include "mtmd/functions.h"
#include "mtmd/handles.h"

namespace percepta::mtmd {

struct Encoding {
  std::vector<float> rows;
  std::optional<Ticket> ticket;  ///< It goes first, since until then the rows may be written to.
};

namespace {

using Wanted = std::span<const ImageTokens* const>;

/// Guards every input's `encoding`. Copies of a chunk share their input, on any thread.
std::mutex encodings_mutex;

/// Gives the encoding of each one's input, and adds those that it has started to `started`.
std::vector<std::shared_ptr<const Encoding>> start(Wanted wanted, std::vector<size_t>& started) {
  const std::scoped_lock lock(encodings_mutex);
  std::map<Input*, std::shared_ptr<Encoding>> fresh;
  std::vector<Plan> plans;
  std::vector<float*> buffers;
  std::vector<size_t> capacities;
  for (size_t i = 0; i < wanted.size(); ++i) {
    Input* const input = wanted[i]->input.get();
    require(input != nullptr, "a placeholder has no data to encode");
    if (input->encoding || fresh.contains(input)) continue;
    fresh[input] = std::make_shared<Encoding>(Encoding{std::vector<float>(input->plan.size())});
    started.push_back(i);
    plans.push_back(input->plan);
    buffers.push_back(fresh[input]->rows.data());
    capacities.push_back(input->plan.size());
  }
  const std::vector<Ticket> tickets = Plan::submit(plans, buffers, capacities);
  for (size_t i = 0; i < started.size(); ++i) {
    Input* const input = wanted[started[i]]->input.get();
    fresh[input]->ticket = tickets[i];
    input->encoding = fresh[input];
  }
  std::vector<std::shared_ptr<const Encoding>> encodings;
  for (const ImageTokens* tokens : wanted) encodings.push_back(tokens->input->encoding);
  return encodings;
}

void forget(const ImageTokens& tokens) {
  const std::scoped_lock lock(encodings_mutex);
  tokens.input->encoding = nullptr;
}

/// They are copies, since callers are handed memory that they may write to.
std::vector<std::vector<float>> rows_of(const Context& context, Wanted wanted) {
  std::vector<size_t> started;
  const std::vector<std::shared_ptr<const Encoding>> encodings = start(wanted, started);
  std::vector<std::vector<float>> results;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Ticket& ticket = *encodings[i]->ticket;
    try {
      ticket.wait();
    } catch (const Error&) {
      for (const ImageTokens* tokens : wanted) forget(*tokens);  // So that it can be tried again.
      throw;
    }
    const percepta_plan_info& info = wanted[i]->input->plan.info();
    if (context.prints_timings && std::ranges::count(started, i) > 0 && ticket.poll().cached == 0) {
      report(GGML_LOG_LEVEL_INFO,
             fmt::format("encoded {} rows in {:.0f} ms", info.rows, 1000 * ticket.poll().seconds));
    }
    const Span& span = wanted[i]->span;
    const int64_t width = std::max(context.width, info.width);
    std::vector<float>& rows = results.emplace_back(span.rows * width);
    for (int64_t row = 0; row < span.rows; ++row) {
      std::copy_n(&encodings[i]->rows[(span.first_row + row) * info.width], info.width,
                  &rows[row * width]);
    }
    if (span.first_row + span.rows == info.rows) forget(*wanted[i]);
  }
  return results;
}

int32_t encode(Context& context, const ImageTokens& tokens) {
  context.output = std::move(rows_of(context, std::array{&tokens}).front());
  return 0;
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
    if (!batch->members.empty() && rows > batch->context->most_batch_rows) return kFull;
    batch->members.push_back(&ours->media);
    batch->rows = rows;
    return 0;
  });
}

int32_t own::mtmd_batch_encode(Batch* batch) {
  return or_else(1, [&] {
    if (batch->twin) return upstream::call<::mtmd_batch_encode>(batch->twin.get());
    std::vector<std::vector<float>> results = rows_of(*batch->context, batch->members);
    for (size_t i = 0; i < results.size(); ++i)
      batch->results[batch->members[i]] = std::move(results[i]);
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
