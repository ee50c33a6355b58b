#include "sim/host.h"

namespace stepwatch::sim {

Host::Host(const Conditions& conditions, Rank rank)
    : conditions_(&conditions), rank_(rank), dice_(conditions.random(Topic::kWork)) {}

void Host::begin_step(int step) {
  step_ = step;
  launch_ = scaled(conditions_->job().launch,
                   conditions_->host_factor(rank_, step) * conditions_->layer_size());
  leg_counts_.clear();
  seek();
  open(kStepRange);
}

void Host::end_step() {
  close();
  program_.steps.push_back({program_.instructions.size(), program_.kernels.size()});
  if (step_ > 0) return;
  // The other steps will be much like the first.
  const std::size_t steps = conditions_->job().steps + 2;
  program_.instructions.reserve(program_.instructions.size() * steps);
  program_.kernels.reserve(program_.kernels.size() * steps);
  program_.legs.reserve(program_.legs.size() * steps);
}

void Host::open(std::string_view name) {
  ranges_.push_back(name);
  add({.type = Instruction::Type::kOpen, .name = name, .before = launch_ / 20});
}

void Host::close() {
  ranges_.pop_back();
  add({.type = Instruction::Type::kClose, .before = launch_ / 20});
}

int Host::compute(std::string_view name, Nanos length) {
  const double factor = conditions_->device_factor(rank_, step_, ranges_) * (1 + jitter());
  const int kernel = launch({.name = name, .length = scaled(length, factor)});
  frontier_.assign(1, kernel);
  return kernel;
}

int Host::communicate(std::span<const Leg> legs) {
  const Slice slice{static_cast<int>(program_.legs.size()), static_cast<int>(legs.size())};
  for (Leg leg : legs) {
    leg.transfer =
        conditions_->transfer(leg.message, rank_, step_, leg.channel, leg_counts_[leg.channel]++);
    leg.scatter = scaled(conditions_->job().noise.scatter, dice_.next().uniform());
    program_.legs.push_back(leg);
  }
  const Message& first = legs.front().message;
  const auto [stream, is_new] = streams_.try_emplace(first.group, program_.streams);
  if (is_new) ++program_.streams;
  const OperationNames& names = names_of(first.operation);
  open(legs.size() > 1 ? "nccl:coalesced" : names.range);
  const int kernel = launch({.name = names.nccl, .stream = stream->second, .legs = slice});
  close();
  return kernel;
}

int Host::communicate(const Message& collective) {
  const Group& group = conditions_->topology().groups()[collective.group];
  const Leg leg{collective, collective.group, static_cast<int>(group.members.size())};
  return communicate({&leg, 1});
}

void Host::synchronize(int kernel) {
  add({.type = Instruction::Type::kSynchronize,
       .kernel = kernel,
       .before = launch_ / 20,
       .length = conditions_->job().kernel_gap * 4});
}

void Host::read_back() {
  synchronize(compute("Memcpy DtoH (Device -> Pinned)", conditions_->job().small_kernel / 4));
}

int Host::launch(Kernel kernel) {
  const auto index = static_cast<int>(program_.kernels.size());
  kernel.waits = {static_cast<int>(program_.waits.size()), static_cast<int>(frontier_.size())};
  program_.waits.insert(program_.waits.end(), frontier_.begin(), frontier_.end());
  program_.kernels.push_back(kernel);
  // Most of the cost is the framework's, before it calls the runtime.
  const Nanos cost = scaled(launch_, 1 + 3 * jitter());
  add({.kernel = index, .before = cost - cost / 4, .length = cost / 4});
  return index;
}

void Host::add(Instruction instruction) {
  instruction.before += std::exchange(pending_, 0);
  program_.instructions.push_back(instruction);
}

}  // namespace stepwatch::sim
