#include "sim/training_loop.h"

#include <optional>

#include "sim/host.h"
#include "sim/layer.h"
#include "sim/schedule.h"

namespace stepwatch::sim {
namespace {

/// Of BFloat16.
constexpr std::int64_t kScalarBytes = 2;

std::int64_t whole_scalars(std::int64_t bytes, double factor) {
  return scaled(bytes / kScalarBytes, factor) * kScalarBytes;
}

class TrainingLoop {
 public:
  TrainingLoop(const Conditions& conditions, Rank rank)
      : conditions_(&conditions),
        job_(&conditions.job()),
        topology_(&conditions.topology()),
        rank_(rank),
        stage_(topology_->stage_of(rank)),
        layers_(conditions.layers_of(stage_)),
        layer_bytes_(whole_scalars(job_->layer_bytes, conditions.layer_size())),
        is_sharded_(job_->layout == Layout::kFsdp),
        host_(conditions, rank) {}

  Program run() {
    const std::vector<Action> schedule = schedule_of(*job_, stage_);
    for (step_ = 0; step_ <= job_->steps; ++step_) {
      host_.begin_step(step_);
      pause_ = conditions_->pause(rank_, step_);
      load_data();
      sent_ = {};
      for (const Action& action : schedule) std::visit([&](auto one) { perform(one); }, action);
      update();
      // Step 0 is among these, so nothing of it is left when the capture begins.
      if (step_ % job_->sync_every == 0) host_.read_back();
      do_periodic_work();
      host_.end_step();
    }
    return host_.finish();
  }

 private:
  int group(Axis axis) const { return topology_->group_of(rank_, axis); }
  bool is_forward() const { return pass_.direction == Direction::kForward; }
  double length_of(int microbatch) const {
    return conditions_->sequence_length(topology_->batch_of(rank_), step_, microbatch);
  }
  void small_kernel(std::string_view name) { host_.compute(name, job_->small_kernel); }

  /// Runs `body` in a range, or in none if `name` is empty.
  void within(std::string_view name, const auto& body) {
    if (!name.empty()) host_.open(name);
    body();
    if (!name.empty()) host_.close();
  }

  int all_reduce(int among, std::int64_t bytes) {
    return host_.communicate({Operation::kAllReduce, among, bytes, bytes});
  }
  void all_reduce_and_wait(int among, std::int64_t bytes) {
    if (among != kNoGroup) host_.wait_for(all_reduce(among, bytes));
  }

  void load_data() {
    within("data", [&] {
      host_.work(conditions_->loading(rank_, step_));
      small_kernel("Memcpy HtoD (Pinned -> Device)");
    });
  }

  void perform(Pass pass) {
    pass_ = pass;
    length_ = length_of(pass.microbatch);
    const int place = pass.chunk * job_->stages + stage_;
    within(is_forward() ? "forward" : "backward", [&] {
      if (pause_.length > 0 && pause_.is_in_backward != is_forward())
        within(pause_.range, [&] { host_.work(std::exchange(pause_.length, 0)); });
      const bool has_loss = place == job_->chunks * job_->stages - 1;
      is_forward() ? run_forward(place == 0, has_loss) : run_backward(place == 0, has_loss);
    });
  }

  void run_forward(bool has_embedding, bool has_loss) {
    if (has_embedding) small_kernel("void at::native::indexSelectLargeIndex<c10::BFloat16, long>");
    for (int layer = 0; layer < layers_; ++layer) {
      begin_layer(layer, layer + 1 == layers_);
      within("attention", [&] { attention(); });
      within("mlp", [&] {
        run_kernels({&kNorm, 1}, length_);
        mlp(layer);
      });
    }
    if (has_loss) small_kernel("void at::native::cunn_SoftMaxForward<8, c10::BFloat16, float>");
  }

  /// A module's ranges do not show in its backward pass.
  void run_backward(bool has_embedding, bool has_loss) {
    if (has_loss) small_kernel("void at::native::cunn_SoftMaxBackward<8, c10::BFloat16, float>");
    for (int layer = layers_ - 1; layer >= 0; --layer) {
      begin_layer(layer, layer == 0);
      mlp(layer);
      run_kernels({&kNorm, 1}, length_);
      attention();
      if (is_sharded_) {
        scatter_gradients();
      } else if (job_->overlaps_gradients && pass_.microbatch == job_->microbatches - 1) {
        reduce_gradients(layer_bytes_);
      }
    }
    if (has_embedding) small_kernel("void at::native::compute_grad_weight<c10::BFloat16, long>");
  }

  /// FSDP unpacks this layer's parameters, and then prefetches those of the next.
  void begin_layer(int layer, bool is_last) {
    host_.seek(pass_.direction, pass_.microbatch, pass_.chunk, layer);
    if (!is_sharded_) return;
    const Message gather{Operation::kAllGather, kWorldGroup, shard_bytes(),
                         shard_bytes() * job_->ranks()};
    host_.wait_for(prefetch_ ? *prefetch_ : host_.communicate(gather));
    small_kernel("void at::native::split_with_sizes_copy_out_contiguous_no_cast_kernel");
    prefetch_.reset();
    if (!is_last) prefetch_ = host_.communicate(gather);
  }

  std::int64_t shard_bytes() const { return whole_scalars(layer_bytes_, 1.0 / job_->ranks()); }

  void run_kernels(std::span<const LayerKernel> kernels, double tokens) {
    const double size = tokens * conditions_->layer_size() * (is_forward() ? 1 : 2);
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      const LayerKernel& kernel = kernels[is_forward() ? i : kernels.size() - 1 - i];
      host_.compute(is_forward() ? kernel.forward : kernel.backward,
                    scaled(job_->forward,
                           kernel.share * size *
                               (kernel.is_quadratic ? tokens * conditions_->attention_size() : 1)));
    }
  }

  void join_tensor_parts() {
    all_reduce_and_wait(group(Axis::kTensor),
                        whole_scalars(job_->activation_bytes, length_ * conditions_->layer_size()));
  }

  void attention() {
    run_kernels(kAttention, length_);
    join_tensor_parts();
  }

  void mlp(int layer) {
    const int experts = group(Axis::kExpert);
    if (experts == kNoGroup) {
      run_kernels(kMlp, length_);
      return join_tensor_parts();
    }
    const double load = conditions_->expert_load(rank_, step_, pass_.microbatch, layer);
    const std::int64_t own = whole_scalars(job_->activation_bytes, length_);
    const std::int64_t routed = whole_scalars(job_->activation_bytes, load);
    if (is_forward() && job_->syncs_at_exchanges) host_.read_back();
    host_.wait_for(host_.communicate({Operation::kAllToAll, experts, own, routed}));
    run_kernels(kMlp, load);
    host_.wait_for(host_.communicate({Operation::kAllToAll, experts, routed, own}));
  }

  void reduce_gradients(std::int64_t bytes) {
    if (job_->layout == Layout::kDdp) return reductions_.push_back(all_reduce(kWorldGroup, bytes));
    // All ranks have the parameters that belong to no expert.
    if (job_->layout == Layout::kExpert)
      reductions_.push_back(all_reduce(kWorldGroup, whole_scalars(bytes, 0.5)));
    if (const int replicas = group(Axis::kData); replicas != kNoGroup)
      reductions_.push_back(all_reduce(replicas, bytes));
  }

  /// FSDP2 keeps the buffer of only one reduce-scatter.
  void scatter_gradients() {
    wait_for_reductions();
    small_kernel("void at::native::chunk_cat_cuda_kernel<c10::BFloat16, c10::BFloat16>");
    reductions_.push_back(host_.communicate(
        {Operation::kReduceScatter, kWorldGroup, shard_bytes() * job_->ranks(), shard_bytes()}));
  }

  void wait_for_reductions() {
    for (const int kernel : reductions_) host_.wait_for(kernel);
    reductions_.clear();
  }

  void perform(Exchange exchange) {
    std::vector<Leg> legs;
    if (exchange.send_backward) legs.push_back(leg(Operation::kSend, Direction::kBackward));
    if (exchange.receive_forward) legs.push_back(leg(Operation::kReceive, Direction::kForward));
    if (exchange.send_forward) legs.push_back(leg(Operation::kSend, Direction::kForward));
    if (exchange.receive_backward) legs.push_back(leg(Operation::kReceive, Direction::kBackward));
    const int kernel = host_.communicate(legs);
    host_.wait_for(kernel);
    if (job_->syncs_at_exchanges) host_.synchronize(kernel);
  }

  Leg leg(Operation operation, Direction direction) {
    const bool is_send = operation == Operation::kSend;
    const int way = direction == Direction::kForward ? 0 : 1;
    const Rank peer = topology_->neighbour(rank_, is_send == (way == 0) ? 1 : -1);
    // Each sender has a channel for each way, after those of the groups.
    const auto channel =
        static_cast<int>(std::ssize(topology_->groups()) + 2 * (is_send ? rank_ : peer) + way);
    const bool wraps = (peer > rank_) != (is_send == (way == 0));
    const int rounds = wraps ? job_->chunks - 1 : job_->chunks;
    const int k = sent_[channel]++;
    const int microbatch = k / (job_->stages * rounds) * job_->stages + k % job_->stages;
    const std::int64_t bytes = whole_scalars(job_->activation_bytes, length_of(microbatch));
    return {{operation, group(Axis::kPipeline), bytes, bytes, peer}, channel, 2};
  }

  void update() {
    host_.seek(-1);
    if (!job_->overlaps_gradients && !is_sharded_)
      reduce_gradients(layer_bytes_ * layers_ * job_->chunks);
    wait_for_reductions();
    const double size = conditions_->layer_size() * layers_ / job_->layers;
    within("optimizer", [&] {
      host_.compute("void at::native::multi_tensor_apply_kernel<LpNormFunctor>",
                    scaled(job_->optimizer, size * 0.2));
      // To clip gradients, their norm is summed over all parts of the model.
      all_reduce_and_wait(is_sharded_ ? kWorldGroup : group(Axis::kModel), kScalarBytes);
      host_.compute("void at::native::multi_tensor_apply_kernel<FusedAdamMathFunctor>",
                    scaled(job_->optimizer, size * 0.8));
    });
  }

  void do_periodic_work() {
    const Fault& fault = conditions_->fault();
    if (conditions_->strikes(FaultType::kCheckpoint, rank_, step_))
      within(fault.range, [&] { write_checkpoint(fault.delay); });
    if (conditions_->strikes(FaultType::kEvaluation, rank_, step_))
      within(fault.range, [&] { evaluate(fault.delay); });
    if (fault.has_barrier && std::ranges::count(fault.steps, step_) > 0)
      host_.synchronize(all_reduce(kWorldGroup, kScalarBytes));
  }

  void write_checkpoint(Nanos length) {
    host_.synchronize(host_.compute("Memcpy DtoH (Device -> Pageable)", length / 10));
    host_.work(length - length / 10);
  }

  void evaluate(Nanos length) {
    pass_ = {};
    for (Nanos time = 0; time < length; time += job_->forward) {
      run_kernels(kAttention, 1);
      run_kernels({&kNorm, 1}, 1);
      run_kernels(kMlp, 1);
    }
    host_.read_back();
  }

  const Conditions* conditions_;
  const Scenario* job_;
  const Topology* topology_;
  Rank rank_;
  int stage_;
  int layers_;
  std::int64_t layer_bytes_;
  bool is_sharded_;
  Host host_;
  int step_ = 0;
  Pass pass_;
  /// Of the pass's sequences.
  double length_ = 1;
  Pause pause_;
  /// The tensors of this step that have gone through each channel.
  std::map<int, int> sent_;
  std::optional<int> prefetch_;
  /// Those that the compute stream has not yet waited for.
  std::vector<int> reductions_;
};

}  // namespace

Program program_of(const Conditions& conditions, Rank rank) {
  return TrainingLoop(conditions, rank).run();
}

}  // namespace stepwatch::sim
