#pragma once

#include <cstddef>
#include <string>

#include "engine/request.h"

namespace stepwatch::engine {

constexpr Option kFormat{
    .flags = "--format",
    .help = "The format of the result [default: text, or what the name after -o suggests]",
    .choices = "text|json|csv|sqlite|html"};
constexpr Option kOutput{.flags = "-o,--output",
                         .kind = Option::Kind::kPath,
                         .placeholder = "PATH",
                         .help = "The file to write; for all tables as CSV, a folder"};
constexpr Option kTop{.flags = "--top",
                      .kind = Option::Kind::kInteger,
                      .placeholder = "N",
                      .help = "Rows in each section of the text",
                      .fallback = "10",
                      .least = 1,
                      .most = 1'000'000'000};

/// In which form a result is wanted, and where.
struct Presentation {
  /// Of a request that has the options above, or some of them. Throws UsageError if they
  /// contradict each other.
  explicit Presentation(const Request& request);

  /// One of kFormat's choices.
  std::string format;
  /// Empty for standard output.
  Path output;
  std::size_t top;
};

/// One of kFormat's choices.
std::string chosen_format(const Request& request);

/// Whether a page may be asked for, which needs more than the other formats do.
bool may_need_page(const Request& request);

}  // namespace stepwatch::engine
