#include "base/assignment.h"

#include <functional>
#include <map>
#include <queue>
#include <utility>

#include "base/interruption.h"

namespace stepwatch {
namespace {

constexpr std::uint32_t kFree = UINT32_MAX;

/// Successive shortest paths. Each row has one more column to itself, which stands for none.
class Assigner {
 public:
  Assigner(std::span<const std::vector<Choice>> rows, std::size_t columns, double cost_of_none)
      : rows_(rows),
        columns_(static_cast<std::uint32_t>(columns)),
        cost_of_none_(cost_of_none),
        chosen_(rows.size(), {kFree}),
        owners_(columns + rows.size(), kFree),
        prices_(owners_.size()) {}

  void add(std::uint32_t row) {
    Queue queue;
    std::map<std::uint32_t, Reach> reached;
    offer(row, 0, queue);
    for (;;) {
      const Reach next = queue.top();
      queue.pop();
      if (!reached.try_emplace(next.column, next).second) continue;
      const std::uint32_t owner = owners_[next.column];
      if (owner == kFree) return shift(reached, next);
      offer(owner, next.distance - chosen_[owner].cost - prices_[next.column], queue);
    }
  }

  std::optional<std::uint32_t> column_of(std::uint32_t row) const {
    return chosen_[row].column < columns_ ? std::optional(chosen_[row].column) : std::nullopt;
  }

 private:
  struct Reach {
    double distance = 0;
    std::uint32_t column = 0;
    std::uint32_t row = 0;
    double cost = 0;

    friend auto operator<=>(const Reach&, const Reach&) = default;
  };
  using Queue = std::priority_queue<Reach, std::vector<Reach>, std::greater<>>;

  void offer(std::uint32_t row, double distance, Queue& queue) const {
    const auto push = [&](Choice one) {
      queue.push({distance + one.cost + prices_[one.column], one.column, row, one.cost});
    };
    for (const Choice choice : rows_[row]) push(choice);
    push({columns_ + row, cost_of_none_});
  }

  /// Moves each row on the path to the column that it has reached.
  void shift(const std::map<std::uint32_t, Reach>& reached, Reach last) {
    for (const auto& [column, one] : reached) prices_[column] += last.distance - one.distance;
    for (std::uint32_t column = last.column; column != kFree;) {
      const Reach& one = reached.at(column);
      owners_[column] = one.row;
      column = std::exchange(chosen_[one.row], {column, one.cost}).column;
    }
  }

  std::span<const std::vector<Choice>> rows_;
  std::uint32_t columns_;
  double cost_of_none_;
  std::vector<Choice> chosen_;
  std::vector<std::uint32_t> owners_;
  std::vector<double> prices_;
};

}  // namespace

std::vector<std::optional<std::uint32_t>> assign(std::span<const std::vector<Choice>> rows,
                                                 std::size_t columns, double cost_of_none) {
  Assigner assigner(rows, columns, cost_of_none);
  for (std::uint32_t row = 0; row < rows.size(); ++row) {
    check_interruption();
    assigner.add(row);
  }
  std::vector<std::optional<std::uint32_t>> chosen;
  for (std::uint32_t row = 0; row < rows.size(); ++row) chosen.push_back(assigner.column_of(row));
  return chosen;
}

}  // namespace stepwatch
