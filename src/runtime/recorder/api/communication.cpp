// The C interface: groups, their operations, and waits for those.

#include "runtime/recorder/api/first_copy.h"
#include "runtime/recorder/events/names.h"
#include "runtime/recorder/events/operations.h"
#include "stepwatch/stepwatch.h"

namespace operations = stepwatch::recorder::operations;
using stepwatch::recorder::name_from;
using stepwatch::recorder::activity::is_idle;

const stepwatch_group* stepwatch_group_create(const char* name, const char* description,
                                              const int64_t* ranks, size_t size) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_group_create, name, description, ranks, size);
  return operations::make_group(name_from(name), name_from(description),
                                {ranks, ranks != nullptr ? size : 0}, size);
}

uint64_t stepwatch_operation_issue(const stepwatch_operation* operation,
                                   const stepwatch_stream* stream) noexcept {
  if (is_idle() || operation == nullptr || operation->size < sizeof *operation) return 0;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_operation_issue, operation, stream);
  return operations::issue(*operation, stream);
}

void stepwatch_operation_finish(uint64_t id, const stepwatch_stream* stream) noexcept {
  if (is_idle()) return;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_operation_finish, id, stream);
  operations::finish(id, stream);
}

uint64_t stepwatch_wait_start(const uint64_t* operations, size_t count,
                              const stepwatch_stream* stream) noexcept {
  using stepwatch::recording::kWaitLabel;
  if (is_idle()) return 0;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_wait_start, operations, count, stream);
  const uint64_t id = stepwatch_collective_start(kWaitLabel.data(), kWaitLabel.size(), stream);
  if (id != 0)
    operations::await(id, {operations, operations != nullptr ? count : 0}, stream != nullptr);
  return id;
}
