#pragma once

#include <cstddef>
#include <set>
#include <span>

#include "format/recording.h"

namespace stepwatch::recording {

/// When the latest steps began, found without decoding any other event.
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
