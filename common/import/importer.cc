#include "common/import/importer.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/formats/topology_file.h"
#include "common/import/document.h"
#include "common/import/formats.h"
#include "common/import/merge.h"
#include "common/import/own_format.h"

namespace fabricscope {
namespace {

// The topology file keeps no space around a value, even in quotes.
void trim_texts(import::Survey& survey) {
  const auto trim_each = [](std::initializer_list<std::string*> texts) {
    for (std::string* text : texts) {
      if (trim(*text).size() < text->size()) *text = std::string(trim(*text));
    }
  };
  for (import::Survey::Device& it : survey.devices)
    trim_each({&it.name, &it.location.rack, &it.location.position});
  for (import::Survey::Cable& it : survey.cables)
    trim_each({&it.a.port, &it.a.alias, &it.b.port, &it.b.alias, &it.label});
}

// Only one document's text is held at a time.
template <class Load>
Result<Imported> import_each(size_t count, const ImportOptions& options, Load load) {
  std::vector<import::Source> sources;
  size_t listed = 0;
  for (size_t at = 0; at < count; ++at) {
    const Result<import::Document> document = load(at);
    if (!document) return fail(document.error());
    const auto format = import::format_of(*document, options.format);
    if (!format) return fail(format.error());
    const bool is_topology = format->read == import::own_format().read;
    if (is_topology && count == 1 && options.hosts.empty() && options.switches.empty()) {
      // Exactly as the collector reads it, with no names matched loosely.
      auto topology = parse_topology(document->text, document->name);
      if (!topology) return fail(topology.error());
      return Imported{std::move(*topology)};
    }
    auto survey = format->read(*document);
    if (!survey) return fail(survey.error());
    trim_texts(*survey);
    listed += survey->cables.size();
    if (listed > import::kMostListedCables) return import::too_many_cables(document->name);
    sources.push_back({document->name, std::move(*survey), is_topology});
  }
  return import::merge(sources, options);
}

}  // namespace

Result<Imported> import_files(const std::vector<std::string>& paths, const ImportOptions& options) {
  if (std::count(paths.begin(), paths.end(), "-") > 1) return fail("standard input is given twice");
  return import_each(paths.size(), options,
                     [&](size_t at) { return import::load_document(paths[at]); });
}

Result<Imported> import_documents(const std::vector<import::Document>& documents,
                                  const ImportOptions& options) {
  return import_each(documents.size(), options, [&](size_t at) { return documents[at]; });
}

}  // namespace fabricscope
