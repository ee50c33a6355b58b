#pragma once

#include <compare>
#include <cstddef>

#include "base/inlining.h"

namespace stepwatch {

/// Goes through a container whose `[]` returns its items by value.
template <class Container>
class IndexIterator {
 public:
  using value_type = Container::value_type;
  using difference_type = std::ptrdiff_t;

  IndexIterator() = default;
  IndexIterator(const Container& container, std::size_t index)
      : container_(&container), index_(static_cast<difference_type>(index)) {}

  STEPWATCH_INLINE value_type operator*() const { return (*container_)[index_]; }
  STEPWATCH_INLINE value_type operator[](difference_type by) const {
    return (*container_)[index_ + by];
  }

  IndexIterator& operator+=(difference_type by) {
    index_ += by;
    return *this;
  }
  IndexIterator& operator-=(difference_type by) { return *this += -by; }
  IndexIterator& operator++() { return *this += 1; }
  IndexIterator& operator--() { return *this -= 1; }
  IndexIterator operator++(int) { return ++*this - 1; }
  IndexIterator operator--(int) { return --*this + 1; }

  friend IndexIterator operator+(IndexIterator from, difference_type by) { return from += by; }
  friend IndexIterator operator+(difference_type by, IndexIterator from) { return from += by; }
  friend IndexIterator operator-(IndexIterator from, difference_type by) { return from -= by; }
  friend difference_type operator-(IndexIterator a, IndexIterator b) { return a.index_ - b.index_; }
  friend bool operator==(IndexIterator a, IndexIterator b) { return a.index_ == b.index_; }
  friend auto operator<=>(IndexIterator a, IndexIterator b) { return a.index_ <=> b.index_; }

 private:
  const Container* container_ = nullptr;
  difference_type index_ = 0;
};

}  // namespace stepwatch
