#pragma once

#include <string>
#include <string_view>

#include "output/text/grid.h"

namespace stepwatch {

/// Paragraphs and titled grids, one below the other. Any text may be passed in.
class TextDocument {
 public:
  explicit TextDocument(const Terminal& terminal) : terminal_(terminal) {}

  void add_paragraph(std::string_view text, Emphasis emphasis = Emphasis::kNone);
  void add_section(std::string_view title, std::string_view remark, const Grid& grid);
  void add_blank_line() { text_ += '\n'; }

  std::string take() { return std::move(text_); }

 private:
  Terminal terminal_;
  std::string text_;
};

}  // namespace stepwatch
