#pragma once

#include <string>
#include <vector>

#include "import/trace_json/text_buffer.h"

namespace stepwatch::trace_json {

/// Makes a bare list of a text that has one event on each line. Any other text passes unchanged.
class LinesAsList final : public ByteStream {
 public:
  explicit LinesAsList(ByteStream& text);

  std::size_t read(std::span<char> buffer) override;
  bool was_cut() const override { return text_->was_cut(); }

  /// The first few objects that were no events, such as a header with the rank.
  const std::vector<std::string>& other_lines() const { return other_lines_; }

 private:
  /// False at the end of the text.
  bool convert_line();
  /// Keeps a line that does not.
  bool holds_event(std::string_view line);

  ByteStream* text_;
  TextBuffer buffer_;
  bool has_lines_;
  bool is_in_line_ = false;
  std::string converted_;
  std::vector<std::string> other_lines_;
};

}  // namespace stepwatch::trace_json
