#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <numbers>

namespace stepwatch::sim {

/// A random number that depends on nothing but the keys that led to it, so a fault that adds work
/// shifts no other draw. It uses only arithmetic that IEEE 754 defines to the last bit.
class Random {
 public:
  explicit constexpr Random(std::uint64_t seed) : bits_(mix(seed)) {}

  /// An independent number for each list of integers or enumerators.
  template <class... Keys>
  constexpr Random at(Keys... keys) const {
    Random keyed = *this;
    ((keyed.bits_ = mix(keyed.bits_ + mix(static_cast<std::uint64_t>(keys)))), ...);
    return keyed;
  }

  /// In (0, 1).
  double uniform() const { return (static_cast<double>(bits_ >> 12) + 0.5) * 0x1p-52; }
  /// In (-1, 1).
  double centred() const { return 2 * uniform() - 1; }

  /// Nearly normal, as the sum of four uniform numbers.
  double normal() const {
    std::uint64_t sum = 0;
    for (int shift = 0; shift < 64; shift += 16) sum += (bits_ >> shift) & 0xffff;
    return (static_cast<double>(sum) / 0xffff - 2) * std::numbers::sqrt3;
  }

  /// Pareto with index 2, from 1 to `most`.
  double heavy_tail(double most) const { return std::min(1 / std::sqrt(uniform()), most); }

 private:
  /// The output function of SplitMix64.
  static constexpr std::uint64_t mix(std::uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  std::uint64_t bits_;
};

/// Successive draws below one key. Compilers order operands differently, so an expression must not
/// draw twice.
class Dice {
 public:
  explicit Dice(Random key) : key_(key) {}

  Random next() { return key_.at(count_++); }
  bool chance(double probability) { return next().uniform() < probability; }
  double between(double least, double most) { return least + (most - least) * next().uniform(); }
  /// Both ends are included.
  int whole(int least, int most) { return least + static_cast<int>(between(0, most - least + 1)); }

  template <class Item>
  Item one_of(std::initializer_list<Item> items) {
    return items.begin()[whole(0, static_cast<int>(items.size()) - 1)];
  }

 private:
  Random key_;
  int count_ = 0;
};

}  // namespace stepwatch::sim
