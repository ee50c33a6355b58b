#include "import/recording/step_starts.h"

namespace stepwatch::recording {

void StepStarts::add(std::span<const Word> words) {
  for_each_step_record(words, [&](const StepRecord& step) {
    if (step.number >= 0) starts_.insert(step.time);
    while (starts_.size() > count_) starts_.erase(starts_.begin());
  });
}

}  // namespace stepwatch::recording
