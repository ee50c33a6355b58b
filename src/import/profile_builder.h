#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/pattern.h"
#include "model/profile.h"

namespace stepwatch {

constexpr std::string_view kUnnamed = "(unnamed)";

/// What an operator's name makes it.
struct OperatorRole {
  std::optional<StepId> step;
  /// One of the ranges that PyTorch adds by itself.
  bool is_builtin_range = false;
  /// Named by --as-range.
  bool is_chosen_range = false;
  bool is_autograd = false;

  bool matters() const { return step || is_builtin_range || is_chosen_range || is_autograd; }
};

/// Assembles a Profile, and knows PyTorch's naming conventions, which all formats share.
class ProfileBuilder {
 public:
  explicit ProfileBuilder(Patterns as_range);

  Profile& profile() { return profile_; }
  NameId default_domain() const { return default_domain_; }
  ThreadIndex add_thread(Thread thread);

  /// A span that the format itself calls an annotation: a step or a range.
  void add_annotation(std::string_view name, ThreadIndex thread, Interval host,
                      const CollectiveId& collective);

  /// Most operators have no role, and then their times need not even be parsed.
  OperatorRole role_of(std::string_view operator_name);
  void add_operator(const OperatorRole& role, std::string_view name, ThreadIndex thread,
                    Interval host);

  struct MemorySample {
    Nanos time = 0;
    NameId domain{};
    /// Empty for the host.
    std::optional<std::int64_t> device;
  };
  /// What an allocator has handed out and reserved in all, as far as known.
  void add_memory(const MemorySample& sample, std::optional<std::int64_t> in_use,
                  std::optional<std::int64_t> reserved);

  /// Steps and built-in ranges found among operators count only where the format had no better
  /// place for them.
  Profile finish();

 private:
  bool is_chosen(std::string_view name);
  Range make_range(std::string_view name, ThreadIndex thread, Interval host);
  void add_range(const Range& range, const CollectiveId& collective = {});

  Profile profile_;
  NameId default_domain_;
  Patterns as_range_;
  StringPool matched_names_;
  std::vector<bool> match_results_;
  bool has_annotations_ = false;
  std::vector<Step> operator_steps_;
  std::vector<Range> operator_ranges_;
};

}  // namespace stepwatch
