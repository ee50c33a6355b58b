#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace stepwatch::app {

/// The options that choose what to read and list, as typed.
struct Filters {
  /// Of recordings. Empty for the latest.
  std::string run;
  std::string ranks = "all";
  std::string steps = "all";
  std::vector<std::string> domains;
  std::vector<std::string> names;
  std::vector<std::string> as_range;
  unsigned jobs = 0;
};

/// The options that say how to present a result, as typed.
struct Presentation {
  /// Empty to go by the name of the output.
  std::string format;
  Path output;
  std::size_t top = 10;
  /// The result is kept, and may be asked for in any format later.
  bool is_open_ended = false;

  std::string chosen_format() const;
  bool needs_charts() const { return is_open_ended || chosen_format() == "html"; }
  /// Throws UsageError unless it is one of these, and has a file to go to if it needs one.
  void check_format(std::initializer_list<std::string_view> known) const;
};

/// The options of the commands that read nothing but recordings.
struct InspectOptions {
  std::vector<Path> paths;
  std::string run;
  std::string ranks = "all";
  unsigned jobs = 0;
  Presentation presentation;
};

}  // namespace stepwatch::app
