#pragma once

#include <vector>

#include "table/statistics.h"
#include "table/table.h"

/// The nine columns with which msprof-analyze describes a sample.
namespace stepwatch::msprof {

inline std::vector<Column> with_statistics(std::vector<Column> before,
                                           const std::vector<Column>& after = {}) {
  before.push_back({"Count"});
  for (const char* name :
       {"MeanNs", "StdNs", "MinNs", "Q1Ns", "MedianNs", "Q3Ns", "MaxNs", "SumNs"}) {
    before.push_back({name, ColumnType::kReal});
  }
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

inline void append_statistics(std::vector<Cell>& row, const Statistics& sample) {
  append(row,
         {sample.count, cell(sample.mean), cell(sample.deviation), cell(sample.min),
          cell(sample.q1), cell(sample.median), cell(sample.q3), cell(sample.max), sample.sum});
}

}  // namespace stepwatch::msprof
