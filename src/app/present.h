#pragma once

#include "app/destination.h"
#include "app/options.h"
#include "output/json.h"
#include "output/text/terminal.h"

namespace stepwatch::app {

/// Writes a result that has a JSON form and a text form.
template <class Result, class MakeTables, class Render>
void present(const Result& result, const Presentation& presentation, MakeTables make_tables,
             Render render) {
  presentation.check_format({"text", "json"});
  check_may_replace(presentation.output);
  write_as_named(presentation.output, [&](TextSink& sink) {
    if (presentation.chosen_format() == "json") return write_json(make_tables(result), sink);
    sink.write(render(result, Terminal::for_output(presentation.output), presentation.top));
  });
}

}  // namespace stepwatch::app
