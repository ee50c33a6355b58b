#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/warnings.h"
#include "import/choices.h"
#include "import/operators/operator_spans.h"
#include "model/sink.h"

namespace stepwatch {

constexpr std::string_view kUnnamed = "(unnamed)";

/// What an operator's name makes it.
struct OperatorRole {
  std::optional<StepId> step;
  /// One of the ranges that PyTorch adds by itself.
  bool is_builtin_range = false;
  /// Named by the user, or a server's step.
  bool is_chosen_range = false;
  bool is_autograd = false;
  bool is_collective = false;

  /// Whether it is only a name for a stretch of the program.
  bool is_annotation() const { return step || is_builtin_range; }
};

/// Works out the pairs of marks and the nesting that `parts` asks for, in a batch that holds all
/// the ranges, marks and launches that they could involve.
void complete_batch(Batch& batch, Profile& profile, Parts parts, Warnings& warnings);

/// Assembles a profile whose events come in any order, and so have to be held until the end. It
/// knows PyTorch's naming conventions, which all such formats share.
class ProfileBuilder {
 public:
  explicit ProfileBuilder(Choices choices);

  Profile& profile() { return profile_; }
  Batch& events() { return events_; }
  NameId default_domain() const { return default_domain_; }
  ThreadIndex add_thread(Thread thread);

  /// A span that the format itself calls an annotation: a step or a range.
  void add_annotation(std::string_view name, ThreadIndex thread, Interval host,
                      const CollectiveId& collective);

  OperatorRole role_of(std::string_view operator_name);
  /// `shapes` and `values` are as OperatorSpans takes them.
  void add_operator(const OperatorRole& role, std::string_view name, ThreadIndex thread,
                    Interval host, std::string_view shapes = {}, std::string_view values = {});
  OperatorSpans& operators() { return operators_; }

  /// A time in which launches went into a graph.
  void add_graph_capture(Interval host) { graph_captures_.push_back(host); }

  struct MemorySample {
    Nanos time = 0;
    NameId domain{};
    /// Empty for the host.
    std::optional<std::int64_t> device;
  };
  /// What an allocator has handed out and reserved in all, as far as known.
  void add_memory(const MemorySample& sample, std::optional<std::int64_t> in_use,
                  std::optional<std::int64_t> reserved);

  /// Completes the profile. Steps and built-in ranges found among operators count only where the
  /// format had no better place for them. Impossible times are corrected, and communication is
  /// found among the tasks.
  void finish(Warnings& warnings);
  /// The same for what `export` wrote, which has been through all that.
  void finish_export();
  /// Then pushes it, with all its events as one batch.
  void push(Parts parts, const ProfileSink& sink, Warnings& warnings);

 private:
  bool is_chosen(std::string_view name);
  Range make_range(std::string_view name, ThreadIndex thread, Interval host);
  void add_range(const Range& range, const CollectiveId& collective = {});
  void choose_steps();
  void mark_graph_captures();
  void describe_host();
  void complete();

  Profile profile_;
  Batch events_;
  NameId default_domain_;
  Choices choices_;
  StringPool matched_names_;
  std::vector<bool> match_results_;
  OperatorSpans operators_;
  bool has_annotations_ = false;
  std::vector<Step> operator_steps_;
  std::vector<Range> operator_ranges_;
  std::vector<HostCollective> operator_collectives_;
  std::vector<Interval> graph_captures_;
};

}  // namespace stepwatch
