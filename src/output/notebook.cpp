#include "output/notebook.h"

namespace stepwatch {
namespace {

constexpr std::string_view kMstxNotebook =
#include "notebook/mstx_sum.ipynb.inc"
    ;
constexpr std::string_view kTablesNotebook =
#include "notebook/tables.ipynb.inc"
    ;
constexpr std::string_view kDisplayModule =
#include "notebook/cluster_display.py.inc"
    ;

}  // namespace

std::vector<Path> write_notebook(std::string_view recipe, const Path& folder) {
  const Path notebook = folder / "stats.ipynb";
  const Path module = folder / "cluster_display.py";
  write_text(notebook, [&](TextSink& sink) {
    sink.write(recipe == "mstx_sum" ? kMstxNotebook : kTablesNotebook);
  });
  write_text(module, [](TextSink& sink) { sink.write(kDisplayModule); });
  return {notebook, module};
}

}  // namespace stepwatch
