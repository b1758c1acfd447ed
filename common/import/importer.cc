#include "common/import/importer.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/import/document.h"
#include "common/import/formats.h"
#include "common/import/merge.h"

namespace fabricscope {
namespace {

Result<> add_source(const import::Document& document, const ImportOptions& options,
                    std::vector<import::Source>& sources) {
  auto survey = import::read_survey(document, options.format);
  if (!survey) return fail(survey.error());
  sources.push_back({document.name, std::move(*survey)});
  return {};
}

}  // namespace

Result<Imported> import_files(const std::vector<std::string>& paths, const ImportOptions& options) {
  if (std::count(paths.begin(), paths.end(), "-") > 1) return fail("standard input is given twice");
  std::vector<import::Source> sources;
  size_t listed = 0;
  for (const std::string& path : paths) {
    const auto document = import::load_document(path);
    if (!document) return fail(document.error());
    FABRICSCOPE_TRY(add_source(*document, options, sources));
    listed += sources.back().survey.cables.size();
    if (listed > import::kMostListedCables) return import::too_many_cables(document->name);
  }
  return import::merge(sources, options);
}

Result<Imported> import_documents(const std::vector<import::Document>& documents,
                                  const ImportOptions& options) {
  std::vector<import::Source> sources;
  for (const import::Document& document : documents)
    FABRICSCOPE_TRY(add_source(document, options, sources));
  return import::merge(sources, options);
}

}  // namespace fabricscope
