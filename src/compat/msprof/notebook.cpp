#include "compat/msprof/notebook.h"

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

std::vector<Path> add_notebook(std::string_view recipe, const Path& folder, FileSet& files) {
  const Path notebook = folder / "stats.ipynb";
  const Path module = folder / "cluster_display.py";
  files.add(notebook, [&](TextSink& sink) {
    sink.write(recipe == "mstx_sum" ? kMstxNotebook : kTablesNotebook);
  });
  files.add(module, [](TextSink& sink) { sink.write(kDisplayModule); });
  return {notebook, module};
}

}  // namespace stepwatch
