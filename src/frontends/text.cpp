#include "frontends/text.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "families/text_family.h"

namespace percepta::frontends {

namespace {

std::string prompt_of(const families::TextFamily& family, const std::string& name) {
  if (name.empty()) return "";
  const families::Prompts prompts = family.prompts();
  if (prompts.contains(name)) return prompts.at(name);
  if (name == families::kQueryPrompt) return "";
  std::vector<std::string_view> names;
  for (const auto& prompt : prompts) names.push_back(prompt.first);
  if (names.empty()) fail(Fault::kArgument, "this model has no prompts; leave that option out");
  fail(Fault::kArgument, "this model has no prompt named '{}'; its prompts are {}", name,
       fmt::join(names, ", "));
}

class Text final : public Input {
 public:
  Text(const PlanContext& context, std::string_view text) {
    const families::Tower& tower = require_tower(context.encoder, kText);
    const auto& family = dynamic_cast<const families::TextFamily&>(*tower.family);
    const tokenizers::Tokenized tokens =
        family.tokenize(prompt_of(family, context.options.prompt).append(text));
    ids_ = tokens.ids;
    plan_ = context.encoder.plan(tower, context.options, {family.piece_of(tokens)},
                                 [](auto& layout) { layout.add_all_pieces(); });
    if (tokens.discarded > 0) {
      context.warn(fmt::format(
          "this model reads only {} tokens, and so discards {}the last {}; shorten it to keep them",
          family.text_traits().context, tokens.is_whole ? "" : "more than ", tokens.discarded));
    }
  }

  const runtime::Plan& plan() const override { return plan_; }

  void describe(percepta_plan_info& info) const override {
    info.modality = PERCEPTA_TEXT;
    info.tokens = ids_.data();
    info.token_count = ids_.size();
    info.working_bytes = std::ssize(bytes());
  }
  void describe(size_t /*index*/, percepta_piece& piece) const override {
    piece.role = PERCEPTA_ROLE_WHOLE;
  }

  bool has_content() const override { return true; }
  void add_content_to(Digest& digest) const override { digest.add(bytes()); }
  media::Prepared prepare(int /*threads*/,
                          const std::atomic<bool>& /*is_cancelled*/) const override {
    return {.pieces = {TokenIds(ids_)}};
  }
  size_t decoded_bytes() const override { return bytes().size(); }
  void decode(std::byte* out) const override { std::ranges::copy(bytes(), out); }
  media::Image illustrate(const float* /*rows*/) const override {
    fail(Fault::kArgument, "a text cannot be drawn; draw only images, audio or video");
  }

 private:
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(ids_)); }

  std::vector<int32_t> ids_;
  runtime::Plan plan_;
};

}  // namespace

const FrontEnd kText{.modality = PERCEPTA_TEXT,
                     .tower = runtime::TowerKind::kText,
                     .name = "text",
                     .singular = "text",
                     .plural = "text"};

std::unique_ptr<Input> plan_text(const PlanContext& context, std::string_view text) {
  return std::make_unique<Text>(context, text);
}

}  // namespace percepta::frontends
