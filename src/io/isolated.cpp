#include "io/isolated.h"

#include <cstring>

#include "base/bytes.h"
#include "io/pdf.h"
#include "io/video.h"

namespace percepta::io {
namespace {

/// A child is sent this, and then the numbers of any pages.
struct Question {
  enum class Kind : int64_t { kPageCount, kPageSizes, kDrawing, kContainer };

  Kind kind = Kind::kPageCount;
  double scale = 0;
  Size size;
};

/// Returns false, having done nothing, if this process uses no children.
bool ask_about_pdf(const Question& question, std::span<const int> pages, const Content& content,
                   std::span<std::byte> result, const CancelFlag& is_cancelled) {
  const std::shared_ptr<Children> children = Children::for_pdfs();
  if (!children) return false;
  const std::string message =
      std::string(as_chars(std::span(&question, 1))).append(as_chars(pages));
  children->run(
      {.question = std::as_bytes(std::span(message)),
       .content = content,
       .result = result,
       .activity = question.kind == Question::Kind::kDrawing ? "drawing a page" : "opening the PDF",
       .remedy = "give its pages as images, or raise the limits on reading and on memory"},
      is_cancelled);
  return true;
}

std::string answer_to(std::string_view message, const Content& content) {
  Question question;
  std::memcpy(&question, message.data(), sizeof question);
  std::vector<int> pages((message.size() - sizeof question) / sizeof(int));
  message.copy(reinterpret_cast<char*>(pages.data()), pages.size() * sizeof(int), sizeof question);
  switch (question.kind) {
    case Question::Kind::kPageCount:
      return std::string(as_chars(std::array{pdf::page_count(content)}));
    case Question::Kind::kPageSizes:
      return std::string(as_chars(pdf::page_sizes(content, pages)));
    case Question::Kind::kDrawing: {
      const media::Image sheet = pdf::draw(content, pages.front(), question.scale, question.size);
      return std::string(as_chars(std::span(sheet.view().data, question.size.area() * kRgb)));
    }
    case Question::Kind::kContainer:
      open_container(content);
  }
  return {};
}

}  // namespace

int PdfRenderer::page_count() const {
  int count = 0;
  const bool is_answered =
      ask_about_pdf({Question::Kind::kPageCount}, {}, content_,
                    std::as_writable_bytes(std::span(&count, 1)), is_cancelled_);
  return is_answered ? count : pdf::page_count(content_);
}

std::vector<Size> PdfRenderer::page_sizes(std::span<const int> pages) const {
  std::vector<Size> sizes(pages.size());
  if (ask_about_pdf({Question::Kind::kPageSizes}, pages, content_,
                    std::as_writable_bytes(std::span(sizes)), is_cancelled_))
    return sizes;
  constexpr size_t kPagesBetweenChecks = 64;
  for (size_t first = 0; first < pages.size(); first += kPagesBetweenChecks) {
    fail_if_cancelled(is_cancelled_);
    const size_t count = std::min(kPagesBetweenChecks, pages.size() - first);
    std::ranges::copy(pdf::page_sizes(content_, pages.subspan(first, count)), &sizes[first]);
  }
  return sizes;
}

media::Image PdfRenderer::draw(int page, double scale, Size size) const {
  if (media::Image sheet(size); ask_about_pdf(
          {Question::Kind::kDrawing, scale, size}, std::array{page}, content_,
          std::as_writable_bytes(std::span(sheet.at(0, 0), size.area() * kRgb)), is_cancelled_))
    return sheet;
  return pdf::draw(content_, page, scale, size);
}

void try_container_in_child(const Content& content, const CancelFlag& is_cancelled) {
  const std::shared_ptr<Children> children = Children::for_containers();
  if (!children || !is_mp4(content)) return;
  const Question question{Question::Kind::kContainer};
  children->run({.question = std::as_bytes(std::span(&question, 1)),
                 .content = content,
                 .activity = "reading its list of packets",
                 .remedy = "it is damaged or too long, so get a complete copy or split it"},
                is_cancelled);
}

void answer_parent() { act_as_child(answer_to); }

}  // namespace percepta::io
