// Draws PDFs with PDFium, which the packages hold because Poppler is under the GPL.
#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "io/pdf.h"

// conda-forge's PDFium comes without headers, so these lines declare the stable C functions that
// are called, and the two structures that they take.
// NOLINTBEGIN(readability-identifier-naming,google-runtime-int)
extern "C" {
struct PdfiumFile {
  unsigned long size;
  int (*read)(void* user, unsigned long offset, unsigned char* out, unsigned long count);
  void* user;
};
struct PdfiumSize {
  float width;
  float height;
};
void FPDF_InitLibrary();
void* FPDF_LoadCustomDocument(PdfiumFile* file, const char* password);
void FPDF_CloseDocument(void* document);
int FPDF_GetPageCount(void* document);
int FPDF_GetPageSizeByIndexF(void* document, int index, PdfiumSize* size);
void* FPDF_LoadPage(void* document, int index);
void FPDF_ClosePage(void* page);
void* FPDFBitmap_CreateEx(int width, int height, int format, void* pixels, int stride);
void FPDFBitmap_Destroy(void* bitmap);
void FPDF_RenderPageBitmap(void* bitmap, void* page, int left, int top, int width, int height,
                           int turn, int flags);
}
// NOLINTEND(readability-identifier-naming,google-runtime-int)

namespace percepta::io::pdf {
namespace {

using Handle = std::unique_ptr<void, void (*)(void*)>;

/// PDFium serves one thread at a time, so an open document holds it.
class OpenDocument {
 public:
  explicit OpenDocument(const Content& content) : cursor_(content) {
    [[maybe_unused]] static const bool kStarted = (FPDF_InitLibrary(), true);
    file_.size = content.size();
    file_.user = &cursor_;
    file_.read = [](void* user, auto offset, unsigned char* out, auto count) {
      Cursor& cursor = *static_cast<Cursor*>(user);
      cursor.seek(static_cast<int64_t>(offset), SEEK_SET);
      return std::cmp_equal(cursor.read(out, static_cast<int64_t>(count)), count) ? 1 : 0;
    };
    document_.reset(FPDF_LoadCustomDocument(&file_, nullptr));
    if (!document_) fail_as_unreadable();
  }

  void* get() const { return document_.get(); }

  PdfiumSize size_of(int page) const {
    constexpr float kLongest = 1e7;
    PdfiumSize size{};
    if (FPDF_GetPageSizeByIndexF(get(), page, &size) == 0 ||
        !(size.width >= 1 && size.width < kLongest && size.height >= 1 && size.height < kLongest))
      fail_as_unreadable();
    return size;
  }

 private:
  static inline std::mutex mutex;
  std::scoped_lock<std::mutex> lock_{mutex};
  Cursor cursor_;
  PdfiumFile file_{};
  Handle document_{nullptr, FPDF_CloseDocument};
};

Size scaled(PdfiumSize size, double scale) {
  return {static_cast<int>(std::lrint(size.width * scale)),
          static_cast<int>(std::lrint(size.height * scale))};
}

}  // namespace

int page_count(const Content& content) { return FPDF_GetPageCount(OpenDocument(content).get()); }

std::vector<Size> page_sizes(const Content& content, std::span<const int> pages) {
  const OpenDocument document(content);
  std::vector<Size> sizes;
  for (const int page : pages) sizes.push_back(scaled(document.size_of(page), 1));
  return sizes;
}

media::Image draw(const Content& content, int page, double scale, Size size) {
  constexpr int kThreeBytes = 2;
  constexpr int kWithAnnotations = 0x01;
  constexpr int kRedFirst = 0x10;
  media::Image sheet(size, media::Background().even);
  const OpenDocument document(content);
  const Size drawn = scaled(document.size_of(page), scale);
  const Handle loaded(FPDF_LoadPage(document.get(), page), FPDF_ClosePage);
  if (!loaded) fail_as_unreadable();
  const Handle bitmap(
      FPDFBitmap_CreateEx(size.width, size.height, kThreeBytes, sheet.at(0, 0), size.width * kRgb),
      FPDFBitmap_Destroy);
  if (!bitmap) throw std::bad_alloc();
  FPDF_RenderPageBitmap(bitmap.get(), loaded.get(), 0, 0, drawn.width, drawn.height, 0,
                        kWithAnnotations | kRedFirst);
  return sheet;
}

}  // namespace percepta::io::pdf
