#pragma once

#include <cstddef>
#include <cstring>
#include <set>
#include <span>

#include "format/recording.h"

namespace stepwatch::recording {

/// Decodes no other event. `words` begin with a record.
void for_each_step_record(std::span<const Word> words, auto use) {
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (kind_of(words[at]) != Kind::kLong) continue;
    const auto body = std::as_bytes(words.subspan(at + 1));
    if (StepRecord step{};
        operand_of(words[at]) == static_cast<Word>(Type::kStep) && body.size() >= sizeof step) {
      std::memcpy(&step, body.data(), sizeof step);
      use(step);
    }
    at += delta_of(words[at]);
  }
}

/// When the latest steps began.
class StepStarts {
 public:
  void keep(std::size_t count) { count_ = count; }
  /// `words` begin with a record. They may come in any order.
  void add(std::span<const Word> words);
  /// When the first of them began; 0 until there are enough.
  Ticks first() const { return starts_.size() >= count_ ? *starts_.begin() : 0; }

 private:
  std::size_t count_ = 1;
  std::set<Ticks> starts_;
};

}  // namespace stepwatch::recording
