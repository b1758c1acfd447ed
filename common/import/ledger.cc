#include "common/import/ledger.h"

#include "common/base/text.h"

namespace fabricscope::import {
namespace {

// More would scroll the rest off the screen.
constexpr size_t kMostNotesShownPerFile = 20;
constexpr size_t kMostConflictsShown = 200;

}  // namespace

Ledger::Ledger(std::span<const Source> sources) : sources_(sources) {
  for (uint32_t source = 0; source < sources.size(); ++source) {
    const auto& notes = sources[source].survey.notes;
    const size_t shown = std::min(notes.size(), kMostNotesShownPerFile);
    for (const Survey::Note& it : std::span(notes).first(shown))
      note(fmt::format("{}: {}", name_of({source, it.line}), it.text));
    if (shown < notes.size())
      note(fmt::format("{}: {}", name_of({source}), count_of(notes.size() - shown, "more note")));
  }
}

std::string Ledger::name_of(Place place) const {
  const std::string& name = sources_[place.source].name;
  return place.line == 0 ? name : fmt::format("{}:{}", name, place.line);
}

tl::unexpected<Error> Ledger::refuse(Place place, std::string_view cause) const {
  return fail("{}: {}", name_of(place), cause);
}

void Ledger::warn(Place later, std::string_view claim, Place first, std::string_view earlier) {
  if (++conflicts_ > kMostConflictsShown) return;
  note(fmt::format("{}: conflict: {}, but {} {}, which is kept", name_of(later), claim,
                   name_of(first), earlier));
}

Result<> Ledger::conflict(Place later, std::string_view claim, Place first,
                          std::string_view earlier) {
  if (later.source == first.source)
    return refuse(later, fmt::format("{}, but {} {}", claim, name_of(first), earlier));
  warn(later, claim, first, earlier);
  return {};
}

std::vector<std::string> Ledger::take_notes() {
  if (conflicts_ > kMostConflictsShown)
    note(count_of(conflicts_ - kMostConflictsShown, "more conflict") + " not shown");
  return std::move(notes_);
}

}  // namespace fabricscope::import
