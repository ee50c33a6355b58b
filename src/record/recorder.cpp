#include "record/recorder.h"

#include <pthread.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <utility>

#include "record/device/timer.h"

namespace stepwatch::record {
namespace {

using recording::State;

/// Guarded by the control mutex, and never destroyed.
struct Recorder {
  /// Set while the process records, even if no event has opened the session yet.
  std::optional<Settings> settings;
  std::shared_ptr<Session> session;
  /// As the program has stated it. The environment gives the rest.
  Membership membership;
  std::string previous_run;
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
constinit std::atomic<std::int64_t> next_step = 0;

void switch_on(Settings settings) {
  if (settings.run != std::exchange(recorder().previous_run, settings.run)) next_step = 0;
  domains::open(settings.filter);
  recorder().settings = std::move(settings);
  activity::set(activity::kRecording, true);
}

std::shared_ptr<Session> switch_off() {
  activity::set(activity::kRecording, false);
  domains::close();
  recorder().settings.reset();
  return std::exchange(recorder().session, nullptr);
}

void give_up(const Session& session, const std::system_error& error) {
  const Unobtrusive unobtrusive;
  const std::scoped_lock lock(control_mutex());
  const std::optional<Settings>& settings = recorder().settings;
  if (recorder().session.get() != &session || !settings) return;
  warn("recording into " + settings->folder + " has stopped: " + error.what());
  switch_off()->close(State::kFailed, error.code().value());
}

/// Returns an errno value.
int open_session(const Settings& settings) {
  const auto& [rank, world_size] = recorder().membership;
  try {
    recorder().session = Session::open(
        settings,
        {rank ? rank : environment::rank(), world_size ? world_size : environment::world_size()},
        give_up);
    return 0;
  } catch (const std::system_error& error) {
    warn("cannot record into " + settings.folder + ": " + error.what());
    switch_off();
    return error.code().value();
  }
}

void detach(void* held) noexcept {
  const Unobtrusive unobtrusive;
  const std::unique_ptr<Attachment> attachment(static_cast<Attachment*>(held));
  thread_lane = nullptr;
  if (observe(attachment->session->progress().state) == State::kRecording) {
    attachment->lane->end_thread();
  }
  const std::scoped_lock lock(control_mutex());
  attachment->session->give_back(*attachment->lane);
}

void write_step(std::int64_t number, bool is_cut) noexcept {
  with_lane(domains::kProcess, [&](Lane& lane) {
    recording::Progress& progress = lane.header().progress;
    const Ticks time = now();
    lane.put(recording::StepRecord{time, number, is_cut ? 1U : 0U});
    publish(progress.step_began, time);
    publish(progress.step, number);
    if (number != recording::kNone) publish(progress.step_thread, lane.thread_id());
  });
}

std::shared_ptr<Session> current_session() noexcept {
  std::shared_ptr<Session> session;
  under_control([&] { session = recorder().session; });
  return session;
}

/// Writes what is still due before a recording ends.
void wind_up(const Session& session, bool is_step_cut) noexcept {
  if (const std::int64_t step = observe(session.progress().step); step != recording::kNone) {
    write_step(recording::kNone, is_step_cut);
    // So that `status` can tell where the process got to.
    publish(session.progress().step, step);
  }
  device::flush();
}

/// Nothing is torn down, since other threads and later exit handlers may go on recording.
void on_process_exit(int status, void* /*unused*/) {
  const std::shared_ptr<Session> session = current_session();
  if (session == nullptr) return;
  wind_up(*session, status != 0);
  under_control([&] { session->conclude(State::kExited, status & 0xff); });
  const Unobtrusive unobtrusive;
  session->flush();
}

/// The child records into a file of its own, from its first event. The parent's session is left
/// as it is, because threads that do not exist here may have been in the middle of using it.
void on_fork_in_child() {
  control_mutex().unlock();
  thread_lane = nullptr;
  ::pthread_setspecific(attachment_key, nullptr);
  device::forget_after_fork();
  under_control([] {
    Recorder& state = recorder();
    if (state.session == nullptr) return;
    state.session->disown();
    std::construct_at(&state.session);
  });
}

}  // namespace

void initialise() noexcept {
  ::pthread_key_create(&attachment_key, detach);
  ::pthread_atfork([] { control_mutex().lock(); }, [] { control_mutex().unlock(); },
                   on_fork_in_child);
  ::on_exit(on_process_exit, nullptr);
  under_control([] {
    if (auto settings = Settings::from_environment()) switch_on(std::move(*settings));
  });
}

int start(const char* folder, const stepwatch_options& options) noexcept {
  if (folder == nullptr || *folder == '\0') {
    warn("cannot record: no folder was named");
    return EINVAL;
  }
  set_membership(options.rank, recording::kNone);
  int error = EINVAL;
  under_control([&] {
    if (recorder().settings) {
      error = EALREADY;
      return;
    }
    Settings settings = Settings::from_options(folder, options);
    error = open_session(settings);
    if (error == 0) switch_on(std::move(settings));
  });
  return error;
}

void stop() noexcept {
  if (const auto session = current_session()) wind_up(*session, false);
  std::shared_ptr<Session> session;
  under_control([&] {
    session = switch_off();
    recorder().membership = {};
    if (session != nullptr) session->close(State::kStopped, 0);
  });
  if (session == nullptr) return;
  const Unobtrusive unobtrusive;
  session->flush();
}

void set_membership(std::int64_t rank, std::int64_t world_size) noexcept {
  under_control([&] {
    Membership& membership = recorder().membership;
    if (rank >= 0) membership.rank = rank;
    if (world_size > 0) membership.world_size = world_size;
    if (recorder().session != nullptr) recorder().session->describe(membership);
  });
}

std::string run_id() noexcept {
  std::string id;
  under_control([&] {
    if (const auto& settings = recorder().settings) id = settings->run;
  });
  return id;
}

void begin_step(std::optional<std::int64_t> number) noexcept {
  if (number && *number >= 0 && *number < INT64_MAX) next_step = *number;
  write_step(next_step++, false);
}

void end_step() noexcept { write_step(recording::kNone, false); }

Lane* attach(DomainId domain) noexcept {
  if (Unobtrusive::is_held() || (thread_lane != nullptr && thread_lane->is_busy())) return nullptr;
  const Unobtrusive unobtrusive;
  try {
    std::unique_lock lock(control_mutex());
    Recorder& state = recorder();
    if (!state.settings || (state.session == nullptr && open_session(*state.settings) != 0)) {
      return nullptr;
    }
    const Stamp stamp = domains::stamp_of(domain);
    if (stamp == 0) return nullptr;
    std::unique_ptr<Attachment> old;
    auto* attachment = static_cast<Attachment*>(::pthread_getspecific(attachment_key));
    const bool is_new = attachment == nullptr || attachment->session != state.session;
    if (is_new) {
      Lane* lane = state.session->take_lane();
      if (lane == nullptr) return nullptr;
      old.reset(std::exchange(attachment, new Attachment{state.session, lane}));
      ::pthread_setspecific(attachment_key, attachment);
      thread_lane = lane;
    }
    lock.unlock();
    if (is_new) thread_lane->begin_thread();
    thread_lane->catch_up(domain, stamp);
    return thread_lane;
  } catch (const std::exception&) {
    return nullptr;
  }
}

}  // namespace stepwatch::record
