#include "runtime/encoder.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"

namespace percepta::runtime {

using families::Tower;

namespace {

void check_dimensions(const std::string& model, const Tower& tower, int dimensions) {
  if (dimensions == 0 || tower.pooled.empty() || tower.pooled.contains(dimensions)) return;
  std::vector<int64_t> widths;
  widths.reserve(tower.pooled.size());
  for (const auto& [width, outputs] : tower.pooled) widths.push_back(width);
  fail(Fault::kArgument, "{}: this model was trained for vectors of {} dimensions, and not of {}",
       model, fmt::join(widths, " or "), dimensions);
}

}  // namespace

Encoder::Encoder(const formats::Model& model, Options options)
    : name_(model.name()),
      options_(std::move(options)),
      device_(open_device(options_.device, {options_.precision, options_.threads, options_.log})),
      towers_(families::bind_towers(model, options_.binding())),
      settings_{model.settings(), model.processor()},
      compiler_(*device_.backend),
      scheduler_(*device_.backend, compiler_, options_.threads,
                 options_.memory_budget.value_or(device_.backend->usual_budget()),
                 options_.cache_bytes) {}

const Tower* Encoder::tower(TowerKind kind) const {
  const auto found = std::ranges::find(towers_, kind, &Tower::kind);
  return found != towers_.end() ? &*found : nullptr;
}

void Encoder::check(const InputOptions& options) const {
  const auto [least, most] = options.token_limits();
  if (least && most && *least > *most)
    fail(Fault::kArgument, "min_tokens, {}, is above max_tokens, {}", *least, *most);
  const Tower* first = nullptr;
  families::LimitSupport limits;
  bool pools = false;
  const bool asks_for_video =
      options.fps > 0 || options.max_frames > 0 || options.track == Track::kVideo;
  bool takes_video = false;
  for (const Tower& tower : towers_) {
    if (!tower.family) continue;
    if (first == nullptr) first = &tower;
    if (options.pool && tower.pooling_failure) std::rethrow_exception(tower.pooling_failure);
    if (asks_for_video && tower.video_failure) std::rethrow_exception(tower.video_failure);
    takes_video |= tower.video != nullptr;
    const families::LimitSupport own = tower.family->traits().limits;
    limits = {limits.least || own.least, limits.most || own.most,
              std::max(limits.fewest_rows, own.fewest_rows)};
    pools |= !tower.pooled.empty();
    if (options.pool) check_dimensions(name_, tower, options.dimensions);
  }
  const auto refuse = [&](std::string_view lack) {
    fail(Fault::kArgument, "{}: this {} model has no {}; leave that option out", name_, first->name,
         lack);
  };
  if (most && *most < limits.fewest_rows) {
    fail(Fault::kArgument,
         "{}: this model gives at least {} rows, so it cannot be limited to {} tokens", name_,
         limits.fewest_rows, *most);
  }
  if ((options.pool || options.normalize) && !pools) refuse("pooled output");
  if (options.normalize && !options.pool)
    fail(Fault::kArgument, "only pooled embeddings can be normalized; set the pool option too");
  if (options.dimensions > 0 && !options.pool)
    fail(Fault::kArgument,
         "only pooled embeddings can be cut to fewer dimensions; set the pool option too");
  if (asks_for_video && !takes_video) refuse("support for video");
  const Tower* const of_sound = tower(TowerKind::kAudio);
  if (options.track == Track::kSound && (of_sound == nullptr || !of_sound->family))
    refuse("audio encoder");
  if (least && !limits.least) refuse("adjustable lower limit on its tokens");
  if (most && !limits.most) refuse("adjustable upper limit on its tokens");
}

Plan Encoder::plan(const Tower& tower, const InputOptions& options, std::vector<nn::Piece> pieces,
                   const std::function<void(families::PromptLayout&)>& lay_out) const {
  const families::Network& network = *output_of(tower, options).network;
  std::vector<families::PieceRows> rows_of_pieces;
  int64_t rows = 0;
  for (const nn::Piece& piece : pieces)
    rows += rows_of_pieces.emplace_back(network.rows_of(piece)).count();
  if (rows > options_.max_rows) {
    fail(Fault::kInput,
         "it would give {} rows, over the limit of {}; raise the limit on rows, or use a smaller "
         "input",
         rows, options_.max_rows);
  }
  Plan plan{.network = &network,
            .pieces = std::move(pieces),
            .layout = families::PromptLayout(std::move(rows_of_pieces)),
            .width = network.traits().width};
  if (&network == tower.family.get()) {
    lay_out(plan.layout);
  } else {
    plan.layout.add_all_pieces();
  }
  add_costs(plan);
  return plan;
}

/// Divides the pieces into passes as the queue would.
void Encoder::add_costs(Plan& plan) const {
  const auto cost_of = [&](nn::Pieces pieces) -> Cost {
    const std::shared_ptr<const Pass> pass = compiler_.pass_for(*plan.network, pieces);
    return {pass->flops, pass->program->working_bytes()};
  };
  const nn::Pieces pieces = plan.pieces;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const bool repeats = i > 0 && pieces[i] == pieces[i - 1];
    plan.piece_costs.push_back(repeats ? plan.piece_costs.back() : cost_of(pieces.subspan(i, 1)));
  }
  for (size_t first = 0, end = 0; first < pieces.size(); first = end) {
    PassBudget budget(scheduler_.budget());
    while (end < pieces.size() && budget.admit(plan.piece_costs[end])) ++end;
    const Cost pass = cost_of(pieces.subspan(first, end - first));
    plan.cost = {plan.cost.flops + pass.flops,
                 std::max(plan.cost.working_bytes, pass.working_bytes)};
  }
  for (const auto& [network, piece] : plan.network->first_stage_runs(pieces)) {
    const std::shared_ptr<const Pass> pass = compiler_.pass_for(*network, {&piece, 1});
    plan.cost = {plan.cost.flops + pass->flops,
                 std::max(plan.cost.working_bytes, pass->program->working_bytes())};
  }
}

void Encoder::load(const Tower& tower, const InputOptions& options) const {
  const std::shared_ptr<const Pass> pass = compiler_.pass_for(
      *output_of(tower, options).network, std::array{tower.family->sample_pieces().front()});
  scheduler_.run([&] { pass->program->load(); });
}

double Encoder::measure_peak() const {
  double flops = 0;
  scheduler_.run([&] { flops = device_.backend->measure_peak(); });
  return flops;
}

}  // namespace percepta::runtime
