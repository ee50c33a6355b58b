#include "commands/watch/watch.h"

#include <fmt/format.h>

#include <csignal>
#include <map>
#include <set>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/interruption.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/common.h"
#include "commands/watch/alert_program.h"
#include "commands/watch/display.h"
#include "commands/watch/followed_job.h"
#include "import/recording/process_state.h"

namespace stepwatch::commands {
namespace {

using namespace std::chrono_literals;

constexpr Option kWatchedFolder{
    .flags = "DIR",
    .kind = Kind::kPath,
    .help = "The folder that the job records into; it need not exist yet",
    .is_required = true};
constexpr Option kAlertFormat{.flags = "--format",
                              .help = "The format of the output; json prints a line for each alert",
                              .fallback = "text",
                              .choices = "text|json"};
constexpr Option kAlertAfter{.flags = "--hang-after",
                             .placeholder = "TIME",
                             .help =
                                 "How long without progress counts as a hang [default: twice the "
                                 "longest step, and at least 30s]"};
constexpr Option kWait{.flags = "--wait",
                       .placeholder = "TIME",
                       .help =
                           "How long to wait for the next job or restart when one has ended "
                           "[default: 1m after a failure, otherwise no wait]"};
constexpr Option kPrometheus{
    .flags = "--prometheus",
    .kind = Kind::kPath,
    .placeholder = "FILE",
    .help = "Keep metrics in this file, for node_exporter's textfile collector"};
constexpr Option kOnAlert{
    .flags = "--on-alert",
    .placeholder = "PROGRAM",
    .help = "Run this program for each alert, with the alert as JSON on its standard input"};

constexpr auto kUsualWait = 1min;
constexpr auto kTick = 50ms;

void check_metrics_file(const Path& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return;
  if (!std::filesystem::is_regular_file(path, ignored) ||
      !kStartOfMetrics.starts_with(read_start(path, kStartOfMetrics.size())))
    throw UsageError(path, "exists, and does not hold stepwatch's metrics; name another file");
}

class Watcher {
 public:
  explicit Watcher(const Request& request)
      : path_(request.path(kWatchedFolder)),
        folder_(path_, request.text(kRun)),
        hang_after_(read_duration(request, kAlertAfter, 1)),
        wait_(read_duration(request, kWait, 0)),
        jobs_(static_cast<unsigned>(request.integer(engine::kJobs))),
        metrics_(request.path(kPrometheus)),
        display_(request.text(kAlertFormat) == "json") {
    std::error_code ignored;
    if (std::filesystem::exists(path_, ignored) && !std::filesystem::is_directory(path_, ignored))
      throw UsageError(path_, "not a folder");
    if (request.has(kOnAlert)) program_.emplace(request.text(kOnAlert));
    if (metrics_.empty()) return;
    check_metrics_file(metrics_);
    write_metrics();
  }

  void run() {
    try {
      for (bool is_first = true; look(is_first); is_first = false)
        std::this_thread::sleep_for(kTick);
    } catch (const Error&) {
      // The alert that could not be printed must still reach the program and the metrics.
      finish();
      throw;
    }
    finish();
  }

 private:
  void finish() {
    publish(/*is_urgent=*/true);
    while (program_ && !program_->is_idle()) {
      std::this_thread::sleep_for(kTick / 10);
      poll_program();
    }
    publish(/*is_urgent=*/false);
  }

  /// Returns whether to go on.
  bool look(bool is_first) {
    check_interruption();
    Warnings warnings;
    if (listing_.is_due()) listing_.run(400ms, [&] { choose_job(warnings); });
    if (job_) job_->look(warnings);
    tell(warnings);
    if (is_first && !job_ && !display_.is_live())
      display_.note(fmt::format("Waiting for a job to record into {}.", path_.string()));
    // With --wait, what had ended before is not what the user has come for.
    if (is_first && job_ && job_->has_ended() && wait_ > 0) return pass_over_job();
    const bool has_news = job_ && deliver(job_->take_alerts());
    note_end(is_first);
    poll_program();
    publish(has_news);
    return !leaves_at_ || SteadyClock::now() < *leaves_at_;
  }

  bool pass_over_job() {
    old_job_ = std::exchange(job_, std::nullopt);
    leaves_at_ = SteadyClock::now() + std::chrono::nanoseconds(wait_.value_or(0));
    display_.note(fmt::format("That job had ended already. Waiting {} for the next job.",
                              format_age(wait_.value_or(0))));
    return true;
  }

  void choose_job(Warnings& warnings) {
    try {
      folder_.refresh(warnings);
    } catch (const Error& error) {
      // The run that was asked for may be yet to come.
      note_once(error.what());
    }
    const std::vector<Source>& ranks = folder_.ranks();
    if (ranks.empty() || revision_ == folder_.revision() || (old_job_ && old_job_->is_among(ranks)))
      return;
    if (!job_ || !job_->is_among(ranks)) {
      const RunLabel run = ranks.front().run.value_or(RunLabel());
      if (job_ && !job_->gives_way_to(run)) return;
      if (job_) {
        job_->give_up(warnings);
        deliver(job_->take_alerts());
      }
      job_.emplace(hang_after_, jobs_);
      display_.note(fmt::format("Following run {}.", run.display()));
    }
    job_->set_ranks(ranks);
    revision_ = folder_.revision();
  }

  void note_end(bool is_first) {
    if (!job_ || (job_->has_ended() && leaves_at_)) return;
    leaves_at_.reset();
    if (!job_->has_ended()) return;
    // A job without steps may only have prepared the data.
    const bool may_go_on = !is_first && (job_->has_stopped() || !job_->has_steps());
    const std::chrono::nanoseconds wait =
        wait_ ? std::chrono::nanoseconds(*wait_) : kUsualWait * (may_go_on ? 1 : 0);
    leaves_at_ = SteadyClock::now() + wait;
    if (wait > 0s) {
      display_.note(
          fmt::format("The job has ended. Waiting {} for a restart.", format_age(wait.count())));
    } else if (job_->is_lost()) {
      throw Error(path_, "the job's recordings are gone, or can no longer be read");
    } else if (is_first && !wait_) {
      display_.note("The job had ended already. To wait for the next one here, add --wait TIME.");
    } else {
      display_.note("The job has ended.");
    }
  }

  bool deliver(const std::vector<Alert>& alerts) {
    for (const Alert& alert : alerts) {
      if (alert.state == Alert::State::kRaised) ++ever_raised_[alert.finding.kind];
      if (program_) program_->add(to_json_line(alert));
    }
    for (const Alert& alert : alerts) display_.show(alert);
    return !alerts.empty();
  }

  void poll_program() {
    if (!program_) return;
    for (const std::string& text : program_->poll()) display_.note(text);
  }

  void note_once(const std::string& text) {
    constexpr std::size_t kMostNotes = 100;
    if (noted_.size() < kMostNotes && noted_.insert(text).second) display_.note(text);
  }

  void tell(const Warnings& warnings) {
    for (const Warning& warning : warnings.list()) {
      if (warning.code != "other_runs")
        note_once(fmt::format("warning [{}]: {}", warning.code, warning.message));
    }
  }

  Outlook outlook() const {
    Outlook result{.folder = to_valid_utf8(path_.string()),
                   .ever_raised = ever_raised_,
                   .time = recording::wall_time()};
    if (job_) job_->describe(result);
    return result;
  }

  void write_metrics() const {
    write_text(metrics_, [&](TextSink& sink) { sink.write(render_metrics(outlook())); });
  }

  void publish(bool is_urgent) {
    if (!is_urgent && !publishing_.is_due() && !display_.needs_view()) return;
    publishing_.run(1s, [&] {
      const Outlook now = outlook();
      display_.show(now);
      if (!display_.is_live() && !now.pace.doubt.empty()) note_once(now.pace.doubt);
      try {
        if (!metrics_.empty()) write_metrics();
      } catch (const Error& error) {
        // A full disk is no reason to stop watching.
        note_once(error.what());
      }
    });
  }

  Path path_;
  recording::LiveFolder folder_;
  std::optional<Nanos> hang_after_;
  std::optional<Nanos> wait_;
  unsigned jobs_;
  Path metrics_;
  Display display_;
  std::optional<AlertProgram> program_;

  Routine listing_{0.03};
  Routine publishing_{0.02};
  std::size_t revision_ = 0;
  std::optional<FollowedJob> job_;
  std::optional<FollowedJob> old_job_;
  std::optional<SteadyClock::time_point> leaves_at_;
  std::map<Finding::Kind, std::int64_t> ever_raised_;
  std::set<std::string> noted_;
};

}  // namespace

engine::Usage watch_usage() {
  return {"watch",
          "Follow a live job, and raise an alert when it slows down or stops",
          {kWatchedFolder, kAlertFormat, kAlertAfter, kWait, kPrometheus, kOnAlert, kRun,
           engine::kJobs},
          "stepwatch watch runs/today\n"
          "stepwatch watch runs/today --format json --on-alert ./page-me --hang-after 2m"};
}

engine::ExitStatus watch(const Request& request) {
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  return engine::run_command([&](Warnings& /*warnings*/) { Watcher(request).run(); }).status;
}

}  // namespace stepwatch::commands
