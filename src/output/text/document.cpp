#include "output/text/document.h"

#include <fmt/format.h>

#include "base/text.h"

namespace stepwatch {

void TextDocument::add_paragraph(std::string_view text, Emphasis emphasis) {
  std::string lines = wrap(to_printable(text), terminal_.width);
  if (!lines.empty()) lines.pop_back();
  text_ += terminal_.paint(lines, emphasis) + '\n';
}

void TextDocument::add_section(std::string_view title, std::string_view remark, const Grid& grid) {
  add_blank_line();
  const std::string note = fmt::format("({})", remark);
  const bool fits_one_line = title.size() + 1 + note.size() <= terminal_.width;
  text_ += terminal_.paint(title, Emphasis::kHeading) + (fits_one_line ? ' ' : '\n');
  add_paragraph(note, Emphasis::kFaint);
  text_ += grid.render(terminal_);
}

}  // namespace stepwatch
