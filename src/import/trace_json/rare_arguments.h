#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "import/trace_json/trace_event.h"

namespace stepwatch::trace_json {

/// The arguments that few events have, parsed on request so that the others do not pay for them.
class RareArguments {
 public:
  RareArguments();
  RareArguments(const RareArguments&) = delete;
  RareArguments& operator=(const RareArguments&) = delete;
  ~RareArguments();

  /// Arguments that are not strict JSON count as none.
  void load(const TraceEvent& event);

  std::optional<std::int64_t> integer(std::string_view key) const;
  /// Valid until the next `load`.
  std::optional<std::string_view> text(std::string_view key) const;
  bool is_true(std::string_view key) const;

 private:
  struct Parsed;
  std::unique_ptr<Parsed> parsed_;
};

}  // namespace stepwatch::trace_json
