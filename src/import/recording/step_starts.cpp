#include "import/recording/step_starts.h"

#include <cstring>

namespace stepwatch::recording {

void StepStarts::add(std::span<const Word> words) {
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (kind_of(words[at]) != Kind::kLong) continue;
    const auto body = std::as_bytes(words.subspan(at + 1));
    if (StepRecord step{};
        operand_of(words[at]) == static_cast<Word>(Type::kStep) && body.size() >= sizeof step) {
      std::memcpy(&step, body.data(), sizeof step);
      if (step.number >= 0) starts_.insert(step.time);
      while (starts_.size() > count_) starts_.erase(starts_.begin());
    }
    at += delta_of(words[at]);
  }
}

}  // namespace stepwatch::recording
