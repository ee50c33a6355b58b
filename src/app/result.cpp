#include "app/result.h"

#include "app/destination.h"
#include "output/text/terminal.h"

namespace stepwatch::app {

void Result::save(const Presentation& presentation) const {
  check_may_replace(presentation.output, inputs_);
  write(presentation);
}

std::string Result::to_string(const Presentation& presentation) const {
  return collect_text([&](TextSink& sink) { render(presentation, Terminal(), sink); });
}

void Result::write(const Presentation& presentation) const {
  const Path& output = presentation.output;
  write_as_named(output,
                 [&](TextSink& sink) { render(presentation, Terminal::for_output(output), sink); });
}

}  // namespace stepwatch::app
