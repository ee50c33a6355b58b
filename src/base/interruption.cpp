#include "base/interruption.h"

#include <utility>

namespace stepwatch {
namespace {

thread_local const StopFlag* current_flag = nullptr;

}  // namespace

Interruptible::Interruptible(const StopFlag* flag) : outer_(std::exchange(current_flag, flag)) {}

Interruptible::~Interruptible() { current_flag = outer_; }

const StopFlag* Interruptible::current() { return current_flag; }

void check_interruption() {
  if (current_flag != nullptr && *current_flag) throw Interrupted();
}

}  // namespace stepwatch
