#include "analyzer/cli/render_report.h"

#include <array>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>
#include <google/protobuf/reflection.h>
#include <google/protobuf/util/time_util.h>

#include "analyzer/cli/table.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::cli {
namespace {

constexpr int kOffendersShown = 15;

std::string span_text(double seconds) { return format_duration(from_seconds(seconds)); }

std::string hours_text(double hours) {
  return hours >= 100 ? format_count(static_cast<uint64_t>(std::llround(hours)))
                      : fmt::format("{:.{}f}", hours, hours > 0 && hours < 1 ? 2 : 1);
}

std::string groups_table(const api::Report& report) {
  Table table({"COMPONENT", "CAUSE", ">FAILURES", ">OPEN", ">MEDIAN REPAIR", ">MEAN", ">LONGEST",
               ">JOB HOURS"});
  const auto add = [&](const std::string& type, const std::string& cause,
                       const api::FailureGroup& it) {
    const auto repair = [&](double seconds) {
      return it.has_mean_repair_seconds() ? span_text(seconds) : "-";
    };
    table.add({type, cause, format_count(it.failures()), format_count(it.unrepaired()),
               repair(it.median_repair_seconds()), repair(it.mean_repair_seconds()),
               repair(it.longest_repair_seconds()), hours_text(it.job_hours())});
  };
  for (const api::FailureGroup& type : report.by_type()) {
    const auto is_own = [&](const api::FailureGroup& it) { return it.type() == type.type(); };
    const bool has_many =
        std::count_if(report.by_cause().begin(), report.by_cause().end(), is_own) > 1;
    if (has_many) add(type.type(), "all", type);
    for (const api::FailureGroup& it : report.by_cause()) {
      if (is_own(it)) add(has_many ? "" : it.type(), it.cause(), it);
    }
  }
  if (report.by_type_size() > 1) add("all", "all", report.total());
  return table.text();
}

std::string offenders_table(const api::Report& report) {
  if (report.repeat_offenders().empty()) return "";
  Table table({"COMPONENT", ">FAILURES", ">HOURS FAULTY", "LAST", "CAUSES"});
  for (int at = 0; at < std::min(report.repeat_offenders_size(), kOffendersShown); ++at) {
    const api::FailureGroup& it = report.repeat_offenders(at);
    table.add({it.component(), format_count(it.failures()), hours_text(it.faulty_hours()),
               format_time(from_timestamp(it.last_failed_at())),
               list_of({it.causes().begin(), it.causes().end()}, 3)});
  }
  const int more = report.repeat_offenders_size() - kOffendersShown;
  return "\nRepeat offenders\n" + table.text("  ") +
         (more > 0 ? fmt::format("  and {} more; --csv lists them\n", format_count(more)) : "");
}

std::string advice_text(const api::CheckpointAdvice& it) {
  if (!it.has_least_interval_seconds()) return "";
  std::string text =
      fmt::format("{} in {} host hours. ", count_of(it.interruptions(), "job-ending failure"),
                  hours_text(it.host_hours()));
  if (it.has_interval_seconds()) {
    text += fmt::format(
        "At that rate the job fails every {}. Checkpoint every {} (likely {} to {}), and {} of its "
        "time goes on checkpoints and lost work.",
        span_text(3600 * it.job_mtbf_hours()), span_text(it.interval_seconds()),
        span_text(it.least_interval_seconds()), span_text(it.most_interval_seconds()),
        format_percent(it.lost_share()));
  } else {
    text += fmt::format("That shows only that the best interval is likely over {}.",
                        span_text(it.least_interval_seconds()));
  }
  return fmt::format("\nCheckpoints of {}, for a job on {}\n", span_text(it.checkpoint_seconds()),
                     count_of(it.job_hosts(), "host")) +
         wrap(text +
                  " Failures that raise no incident, as many of GPUs and software do, call for "
                  "a shorter interval.",
              "  ");
}

// A spreadsheet would run, or turn into a number or a date, what does not begin with a letter.
std::string csv_text(const std::string& raw) {
  if (raw.empty()) return {};
  const std::string text = printable(raw);
  const bool begins_safely =
      std::isalpha(static_cast<unsigned char>(text[0])) != 0 || (text[0] & 0x80) != 0;
  return fmt::format("\"{}{}\"", begins_safely ? "" : "'",
                     boost::replace_all_copy(text, "\"", "\"\""));
}

std::string csv_cell(const google::protobuf::Message& row, const std::string& column) {
  using Field = google::protobuf::FieldDescriptor;
  const Field* field = row.GetDescriptor()->FindFieldByName(column);
  const google::protobuf::Reflection& cells = *row.GetReflection();
  if (field == nullptr || (field->has_presence() && !cells.HasField(row, field))) return "";
  if (field->is_repeated()) {
    const auto texts = cells.GetRepeatedFieldRef<std::string>(row, field);
    std::vector<std::string> parts(texts.begin(), texts.end());
    return csv_text(fmt::format("{}", fmt::join(parts, " ")));
  }
  switch (field->cpp_type()) {
    case Field::CPPTYPE_STRING:
      return csv_text(cells.GetString(row, field));
    case Field::CPPTYPE_UINT32:
      return std::to_string(cells.GetUInt32(row, field));
    case Field::CPPTYPE_DOUBLE:
      return fmt::format("{:.10g}", cells.GetDouble(row, field));
    default:
      return google::protobuf::util::TimeUtil::ToString(
          dynamic_cast<const google::protobuf::Timestamp&>(cells.GetMessage(row, field)));
  }
}

}  // namespace

std::string render_report(const api::Report& report) {
  const api::FailureGroup& total = report.total();
  std::string summary = fmt::format(
      "{} from {} to {}, of which {} had evidence.",
      total.failures() == 0 ? "No failure" : count_of(total.failures(), "failure"),
      format_time(from_timestamp(report.since())), format_time(from_timestamp(report.until())),
      span_text(3600 * report.watched_hours()));
  if (total.jobs() > 0) {
    summary += fmt::format(" They affected {} for {} job hours, or {} host hours.",
                           count_of(total.jobs(), "job"), hours_text(total.job_hours()),
                           hours_text(total.job_host_hours()));
  }
  if (report.in_maintenance() > 0) {
    summary += fmt::format(" That leaves out {} in maintenance.",
                           count_of(report.in_maintenance(), "incident"));
  }
  return wrap(summary, "") + (total.failures() == 0 ? "" : "\n" + groups_table(report)) +
         offenders_table(report) + advice_text(report.checkpoint()) +
         titled_list("Warnings", report.warnings());
}

std::string report_as_csv(const api::Report& report) {
  std::vector<std::string> columns;
  for (const auto* type : {api::FailureGroup::descriptor(), api::CheckpointAdvice::descriptor()}) {
    for (int at = 0; at < type->field_count(); ++at) columns.push_back(type->field(at)->name());
  }
  std::string text = fmt::format("row,{}\r\n", fmt::join(columns, ","));
  const auto add = [&](const char* what, const google::protobuf::Message& row) {
    text += what;
    for (const std::string& column : columns) text += "," + csv_cell(row, column);
    text += "\r\n";
  };
  add("total", report.total());
  for (const api::FailureGroup& it : report.by_type()) add("type", it);
  for (const api::FailureGroup& it : report.by_cause()) add("cause", it);
  for (const api::FailureGroup& it : report.repeat_offenders()) add("repeat_offender", it);
  add("checkpoint", report.checkpoint());
  return text;
}

}  // namespace fabricscope::cli
