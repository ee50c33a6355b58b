#include "runtime/recorder/recorder.h"

#include <pthread.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

#include "runtime/recorder/device/timer.h"
#include "runtime/recorder/events/steps.h"
#include "runtime/recorder/levels/control_reader.h"
#include "runtime/recorder/levels/subscribers.h"
#include "runtime/recorder/standstill/standstill.h"
#include "runtime/recorder/storage/mirror_finisher.h"
#include "runtime/recorder/vitals/vitals.h"

namespace stepwatch::recorder {
namespace {

using recording::State;

/// How long the end of a recording waits for a network file system. A process that has failed is
/// in a hurry, perhaps because that very file system hangs.
constexpr PeriodicThread::Pause kLongestFlush{20'000};
constexpr PeriodicThread::Pause kLongestFlushAfterFailure{2000};

/// Guarded by the control mutex, and never destroyed.
struct Recorder {
  /// Set while the process records, even if no event has opened the session yet.
  std::optional<Settings> settings;
  std::shared_ptr<Session> session;
  /// Those of a process that found no room in its rank, and may yet turn out to be another.
  std::optional<Settings> over_quota;
  /// As far as it has been followed.
  std::optional<ControlReader> control;
  LevelPlan plan;
  Level profiler_level = Level::kOff;
  /// As the program has stated it. The environment gives the rest.
  RankInfo rank_info;
  std::string previous_run;
  /// When the level went off, until the step has been told.
  std::optional<Ticks> interruption;
};

Recorder& recorder() {
  static auto* const instance = new Recorder;
  return *instance;
}

/// What a thread holds until it ends.
struct Attachment {
  std::shared_ptr<Session> session;
  Lane* lane;
};

pthread_key_t attachment_key;

/// Makes the entry points, the domains and the file's header agree with the recorder's state.
void refresh() {
  Recorder& state = recorder();
  const bool records = state.settings.has_value();
  const Level level = std::max(records ? state.plan.now() : Level::kOff, state.profiler_level);
  // Until there is a session nobody reads the control file, so any event has to get through.
  const bool takes_ranges = records && (level != Level::kOff || state.session == nullptr);
  if (state.session != nullptr) {
    publish(state.session->progress().level, static_cast<std::uint32_t>(level));
    if (!takes_ranges && activity::level() != Level::kOff) {
      state.interruption = state.session->pause();
    }
  }
  domains::admit(takes_ranges);
  activity::set(activity::kRecording, records);
  activity::set(activity::kRanges, takes_ranges);
  activity::set(activity::kCountsSteps, records && state.plan.counts_steps());
  activity::set(activity::kProfiler, state.profiler_level != Level::kOff);
  activity::set_level(level, level >= Level::kL0 ? now() : 0);
}

/// Does what a change of level leaves to be done outside the control mutex.
void announce() noexcept {
  std::optional<Ticks> interruption;
  under_control([&] { interruption = std::exchange(recorder().interruption, std::nullopt); });
  if (interruption) steps::interrupt(*interruption);
  subscribers::notify();
}

template <class Change>
void change_level(Change change) noexcept {
  under_control([&] {
    change(recorder());
    refresh();
  });
  announce();
}

void switch_on(Settings settings) {
  Recorder& state = recorder();
  if (settings.run != std::exchange(state.previous_run, settings.run)) steps::count_from_zero();
  choose_clock();
  domains::open(settings.filter);
  state.plan = LevelPlan(settings.level);
  state.control.emplace(settings.folder);
  state.settings = std::move(settings);
  state.over_quota.reset();
}

std::shared_ptr<Session> switch_off() {
  domains::close();
  recorder().settings.reset();
  recorder().interruption.reset();
  std::shared_ptr<Session> session = std::exchange(recorder().session, nullptr);
  refresh();
  return session;
}

void give_up(const Session& session, const std::system_error& error) {
  const ScopedSignalBlock signal_block;
  const std::scoped_lock lock(control_mutex());
  const std::optional<Settings>& settings = recorder().settings;
  if (recorder().session.get() != &session || !settings) return;
  warn("recording into " + settings->folder + " has stopped: " + error.what());
  switch_off()->close(State::kFailed, error.code().value());
}

void follow_control_file(const Session& session, ControlReader& reader, standstill::Watch& watch) {
  const std::uint64_t before = reader.offset();
  const std::vector<control::Request> requests = reader.read(session.is_mirrored());
  watch.poll(session, reader.take_wish_for_stack());
  if (requests.empty() && reader.offset() == before) return;
  change_level([&](Recorder& state) {
    if (state.session.get() != &session) return;
    state.control = reader;
    const std::int64_t rank = std::max<std::int64_t>(0, observe(session.progress().rank));
    for (const control::Request& request : requests) {
      if (!request.is_for(rank)) continue;
      if (request.is_for_detail) {
        steps::ask_for_detail(request.steps);
      } else {
        state.plan.follow(request);
      }
    }
  });
  publish(session.progress().control_offset, reader.offset());
}

RankInfo whole_rank_info() {
  const auto& [rank, world_size] = recorder().rank_info;
  return {rank ? rank : environment::rank(), world_size ? world_size : environment::world_size()};
}

/// Returns an errno value.
int open_session(const Settings& settings, ControlReader reader) {
  try {
    recorder().session =
        Session::open(settings, whole_rank_info(),
                      {.on_failure = give_up,
                       .poll = [reader = std::move(reader),
                                watch = standstill::Watch()](const Session& session) mutable {
                         follow_control_file(session, reader, watch);
                         // A failure can have changed the level where no callback could be run.
                         subscribers::notify();
                       }});
    refresh();
    return 0;
  } catch (const QuotaExceeded& error) {
    if (error.is_first) warn("cannot record into " + settings.folder + ": " + error.what());
    recorder().over_quota = settings;
    switch_off();
    return EDQUOT;
  } catch (const std::system_error& error) {
    warn("cannot record into " + settings.folder + ": " + error.what());
    switch_off();
    return error.code().value();
  }
}

/// Returns an errno value.
int ensure_session() {
  const Recorder& state = recorder();
  if (!state.settings || !state.control) return EINVAL;
  return state.session != nullptr ? 0 : open_session(*state.settings, *state.control);
}

void detach(void* held) noexcept {
  const ScopedSignalBlock signal_block;
  const std::unique_ptr<Attachment> attachment(static_cast<Attachment*>(held));
  thread_lane = nullptr;
  if (observe(attachment->session->progress().state) == State::kRecording) {
    attachment->lane->end_thread();
  }
  const std::scoped_lock lock(control_mutex());
  attachment->session->give_back(*attachment->lane);
}

std::shared_ptr<Session> current_session() noexcept {
  std::shared_ptr<Session> session;
  under_control([&] { session = recorder().session; });
  return session;
}

/// Writes what is still due before a recording ends.
void write_pending(const Session& session, bool is_step_cut) noexcept {
  if (observe(session.progress().is_between_steps) == 0) {
    using enum recording::StepEnd;
    steps::pass({.begins_step = false, .end = is_step_cut ? kCut : kFinished});
  }
  device::flush();
  const ScopedSignalBlock signal_block;
  session.check();
}

/// `session` may be null.
void flush(Session* session, PeriodicThread::Pause limit) {
  const ScopedSignalBlock signal_block;
  const auto began = std::chrono::steady_clock::now();
  if (session != nullptr) session->flush(limit);
  const auto taken = std::chrono::steady_clock::now() - began;
  mirror_finisher::flush(limit - std::chrono::duration_cast<PeriodicThread::Pause>(taken));
}

const ScopedSignalBlock* during_fork = nullptr;

/// They share the file table, and may need a finisher, even if this process records nothing itself.
void prepare_for_children(const Settings& settings) noexcept {
  try {
    SharedFileTable::get();
    if (settings.is_mirrored) mirror_finisher::start();
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

void lock_for_fork() {
  const auto* signal_block = new (std::nothrow) ScopedSignalBlock;
  control_mutex().lock();
  during_fork = signal_block;
  if (const auto& settings = recorder().settings) prepare_for_children(*settings);
}

void unlock_after_fork() {
  const std::unique_ptr<const ScopedSignalBlock> signal_block(during_fork);
  control_mutex().unlock();
}

/// The child records into a file of its own, from its first event. The parent's session is left
/// as it is, because threads that do not exist here may have been in the middle of using it.
void on_fork_in_child() {
  thread_lane = nullptr;
  ::pthread_setspecific(attachment_key, nullptr);
  device::forget_after_fork();
  vitals::forget_after_fork();
  subscribers::reset_after_fork();
  mirror_finisher::forget_after_fork();
  if (auto& settings = recorder().settings) settings->is_inherited = true;
  if (Recorder& state = recorder(); state.session != nullptr) {
    state.session->disown();
    std::construct_at(&state.session);
    // A helper runs no steps, so it would never leave a level that lasts some steps.
    state.plan = LevelPlan(state.plan.lasting());
    state.interruption.reset();
    refresh();
  }
  unlock_after_fork();
}

}  // namespace

void initialise() noexcept {
  ::pthread_key_create(&attachment_key, detach);
  ::pthread_atfork(lock_for_fork, unlock_after_fork, on_fork_in_child);
  ::on_exit([](int status, void*) { note_exit(status); }, nullptr);
  under_control([] {
    if (auto settings = Settings::from_environment()) switch_on(std::move(*settings));
    refresh();
    // A child that is spawned gives no notice, as one that is forked does.
    const auto& settings = recorder().settings;
    if (settings && settings->is_mirrored) prepare_for_children(*settings);
  });
}

int start(const char* folder, const stepwatch_options& options) noexcept {
  if (folder == nullptr || *folder == '\0') {
    warn("cannot record: no folder was named");
    return EINVAL;
  }
  set_rank_info(options.rank, recording::kNone);
  int error = EINVAL;
  change_level([&](const Recorder& state) {
    if (state.settings) {
      error = EALREADY;
      return;
    }
    switch_on(Settings::from_options(folder, options));
    error = ensure_session();
  });
  return error;
}

void stop() noexcept {
  if (const auto session = current_session()) write_pending(*session, false);
  std::shared_ptr<Session> session;
  change_level([&](Recorder& state) {
    session = switch_off();
    state.rank_info = {};
    state.over_quota.reset();
    if (session != nullptr) session->close(State::kStopped, 0);
  });
  flush(session.get(), kLongestFlush);
}

// Nothing is torn down, since other threads and later exit handlers may go on recording.
void note_exit(int status) noexcept {
  const std::shared_ptr<Session> session = current_session();
  if (session != nullptr) {
    write_pending(*session, status != 0);
    under_control([&] { session->conclude(State::kExited, status & 0xff); });
  }
  flush(session.get(), status == 0 ? kLongestFlush : kLongestFlushAfterFailure);
}

void set_rank_info(std::int64_t rank, std::int64_t world_size) noexcept {
  under_control([&] {
    Recorder& state = recorder();
    const bool is_new_rank = rank >= 0 && std::exchange(state.rank_info.rank, rank) != rank;
    if (world_size > 0) state.rank_info.world_size = world_size;
    if (state.session != nullptr) state.session->describe(state.rank_info);
    if (is_new_rank && state.over_quota) {
      switch_on(*state.over_quota);
      refresh();
    }
  });
}

void note_steps() noexcept {
  under_control([] {
    if (const auto& session = recorder().session) session->note_steps();
  });
}

std::string run_id() noexcept {
  std::string id;
  under_control([&] {
    if (const auto& settings = recorder().settings) id = settings->run;
  });
  return id;
}

bool has_session() noexcept { return current_session() != nullptr; }

void set_level(Level level) noexcept {
  change_level([level](Recorder& state) { state.plan = LevelPlan(level); });
}

void set_profiler_level(Level level) noexcept {
  change_level([level](Recorder& state) { state.profiler_level = level; });
}

void advance_level_plan(bool begins_step) noexcept {
  under_control([begins_step] {
    recorder().plan.pass_boundary(begins_step);
    refresh();
    // The step that ends here is whole.
    recorder().interruption.reset();
  });
  subscribers::notify();
}

Lane* attach(DomainId domain) noexcept {
  if (ScopedSignalBlock::is_held() || (thread_lane != nullptr && thread_lane->is_busy()))
    return nullptr;
  ScopedSignalBlock signal_block;
  try {
    std::unique_lock lock(control_mutex());
    const Generation generation = ensure_session() == 0 ? domains::generation_of(domain) : 0;
    if (generation == 0) return nullptr;
    const std::shared_ptr<Session>& session = recorder().session;
    std::unique_ptr<Attachment> old;
    auto* attachment = static_cast<Attachment*>(::pthread_getspecific(attachment_key));
    const bool is_new = attachment == nullptr || attachment->session != session;
    if (is_new) {
      Lane* lane = session->take_lane();
      if (lane == nullptr) return nullptr;
      old.reset(std::exchange(attachment, new Attachment{session, lane}));
      ::pthread_setspecific(attachment_key, attachment);
      thread_lane = lane;
      // A fault kills a thread that blocks its signal, whatever handler there is.
      if (!session->is_mirrored()) signal_block.unblock(SIGBUS);
    }
    lock.unlock();
    if (is_new) thread_lane->begin_thread();
    thread_lane->catch_up(domain, generation);
    return thread_lane;
  } catch (const std::exception&) {
    return nullptr;
  }
}

}  // namespace stepwatch::recorder
