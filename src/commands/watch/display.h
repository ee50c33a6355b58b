#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/watch/outlook.h"

namespace stepwatch::commands {

std::string to_json_line(const Alert& alert);

/// Standard output and error: a log of alerts and notes and, in a terminal, a live view below it.
/// It changes no mode of the terminal, so nothing is left to undo however the process ends.
class Display {
 public:
  explicit Display(bool is_json);

  void show(const Alert& alert);
  /// Does nothing unless there is a live view.
  void show(const Outlook& outlook);
  void note(std::string_view text);

  bool is_live() const { return is_live_; }
  bool needs_view() const { return is_live_ && view_.empty(); }

 private:
  void erase_view();
  /// What takes the cursor back to the start of the view.
  std::string way_back() const;

  bool is_json_;
  bool is_live_;
  /// As it stands on the screen.
  std::string view_;
  std::vector<std::size_t> line_lengths_;
};

}  // namespace stepwatch::commands
