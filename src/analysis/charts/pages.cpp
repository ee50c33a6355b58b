#include "analysis/charts/pages.h"

#include <array>
#include <functional>

#include "analysis/charts/page_tables.h"
#include "analysis/compare/comparison_text.h"
#include "analysis/summary/summary_text.h"
#include "output/json.h"

namespace stepwatch {
namespace {

constexpr std::string_view kTemplate =
#include "web/page.html.inc"
    ;

constexpr std::string_view kStyle =
#include "web/page.css.inc"
    ;

/// Each script may use those before it.
constexpr std::array<std::string_view, 13> kScripts = {
#include "web/dom.js.inc"
    ,
#include "web/format.js.inc"
    ,
#include "web/table.js.inc"
    ,
#include "web/plot.js.inc"
    ,
#include "web/spots.js.inc"
    ,
#include "web/step_detail.js.inc"
    ,
#include "web/heat_map.js.inc"
    ,
#include "web/step_times.js.inc"
    ,
#include "web/breakdown.js.inc"
    ,
#include "web/memory.js.inc"
    ,
#include "web/names.js.inc"
    ,
#include "web/changes.js.inc"
    ,
#include "web/main.js.inc"
};

void write_escaped(std::string_view text, std::string_view special,
                   const std::function<std::string_view(char)>& escape, TextSink& sink) {
  for (std::size_t at = 0; (at = text.find_first_of(special)) != std::string_view::npos;) {
    sink.write(text.substr(0, at));
    sink.write(escape(text[at]));
    text.remove_prefix(at + 1);
  }
  sink.write(text);
}

/// Without a `<`, nothing in a script element can end it or open a comment.
void write_data(std::string_view id, std::span<const Table> tables, TextSink& sink) {
  sink.write(std::string(R"(<script type="application/json" id=")").append(id).append("\">"));
  TextSink escaping([&](std::string_view text) {
    write_escaped(text, "<", [](char) { return "\\u003c"; }, sink);
  });
  write_json(tables, escaping);
  sink.write("</script>\n");
}

/// `text` is for readers without scripts, as in the preview of an attachment.
void write_page(std::string_view text, const std::function<void()>& write_all_data,
                TextSink& sink) {
  std::string_view rest = kTemplate;
  const auto copy_up_to = [&](std::string_view placeholder) {
    const std::size_t at = rest.find(placeholder);
    sink.write(rest.substr(0, at));
    rest.remove_prefix(at + placeholder.size());
  };
  copy_up_to("/* page.css */");
  sink.write(kStyle);
  copy_up_to("<!-- text -->");
  write_escaped(text, "<&", [](char c) { return c == '<' ? "&lt;" : "&amp;"; }, sink);
  copy_up_to("<!-- data -->");
  write_all_data();
  copy_up_to("/* scripts */");
  for (const std::string_view script : kScripts) sink.write(script);
  sink.write(rest);
}

constexpr std::size_t kTextRows = 10;

}  // namespace

void write_summary_page(const ChartedRun& run, TextSink& sink) {
  const auto data = [&] {
    write_data("run-data", run_tables(*run.report, run.charts, true), sink);
  };
  write_page(render_summary(*run.report, {}, kTextRows), data, sink);
}

void write_comparison_page(const Comparison& comparison, const ChartedRun& before,
                           const ChartedRun& after, TextSink& sink) {
  const auto data = [&] {
    write_data("comparison-data", change_tables(comparison), sink);
    write_data("base-data", run_tables(*before.report, before.charts, false), sink);
    write_data("run-data", run_tables(*after.report, after.charts, false), sink);
  };
  write_page(render_comparison(comparison, {}, kTextRows), data, sink);
}

}  // namespace stepwatch
