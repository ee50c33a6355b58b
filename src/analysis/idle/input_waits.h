#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/idle/idle_parts.h"
#include "analysis/ranges/communicating.h"
#include "analysis/steps/step_figures.h"
#include "model/collective_names.h"
#include "model/step_index.h"

namespace stepwatch {

/// Tells the ranges that fetch a batch, and looks at each name once.
class InputRanges {
 public:
  explicit InputRanges(const StringPool& names) : names_(&names) {}

  bool has(const Label& label) {
    const std::size_t name = index_of(label.name);
    if (name >= answers_.size() || answers_[name] == Answer::kNotAsked) look_at(label.name);
    return answers_[name] == Answer::kYes && (*names_)[label.domain] != kModuleDomain;
  }

 private:
  enum class Answer : std::uint8_t { kNotAsked, kNo, kYes };

  void look_at(NameId name);

  const StringPool* names_;
  /// By name.
  std::vector<Answer> answers_;
};

/// How long the steps wait for their input, where no kernels show it. A range that was timed on a
/// stream counts for as long as it took there, which leaves out what the device's backlog hid.
class InputWaits {
 public:
  InputWaits(const Profile& profile, const StepIndex& steps)
      : profile_(&profile), steps_(&steps), input_ranges_(profile.names) {}

  void add(std::span<const Range> ranges);
  /// `figures` are those of the selected steps, in order. The cells refer to `places`.
  Idleness finish(std::span<const StepFigures> figures, const Communicating& communicating,
                  std::vector<IdlePlace>& places) &&;
  bool empty() const { return fetches_.empty(); }

 private:
  struct Fetch {
    Interval host;
    std::optional<Nanos> on_stream;
    NameId name{};
    StepId step = 0;
  };

  const Profile* profile_;
  const StepIndex* steps_;
  InputRanges input_ranges_;
  std::vector<Fetch> fetches_;
};

}  // namespace stepwatch
