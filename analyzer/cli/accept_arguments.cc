#include "analyzer/cli/accept_arguments.h"

#include <cmath>

#include <CLI/CLI.hpp>

#include "common/base/text.h"
#include "common/formats/time_text.h"

namespace fabricscope::cli {
namespace {

constexpr const char* kAcceptFooter = R"(Examples:
  fabricscope accept 'gpu-[01-16]' --for 12h
  fabricscope accept 'gpu-[01-16]' --for 1h --ignore cabling --min-load 50
  fabricscope accept gpu-07 --for 5s --no-uplinks

Run it beside a load test; it sends no traffic itself. The criteria are cabling, speed, errors,
flaps, load and loss. All are required, and the run goes on for up to 100 s more, for the last
readings. A run of under a minute ends on time, and requires only cabling, speed and loss.
It exits with 3 unless every cable passed. Ctrl-C prints what is known so far.)";

using Given = std::optional<std::string>;

// These leave `value` as it is if the flag was not given.
Result<> take_number(const char* flag, const Given& given, double least, double most,
                     double& value) {
  if (!given) return {};
  const auto number = parse_number<double>(*given);
  if (!number || !std::isfinite(*number) || *number < least || *number > most)
    return fail("{}: '{}' is not a number from {:g} to {:g}", flag, *given, least, most);
  value = *number;
  return {};
}

Result<> take_percent(const char* flag, Given given, double least, double& ratio) {
  if (!given) return {};
  if (given->ends_with('%')) given->pop_back();
  FABRICSCOPE_TRY(take_number(flag, given, least, 100, ratio));
  ratio /= 100;
  return {};
}

}  // namespace

void add_accept_options(CLI::App& command, AcceptArguments& arguments) {
  const auto add_list = [&](const char* flag, std::vector<std::string>& names, const char* help) {
    command.add_option(flag, names, help)
        ->type_name("CRITERIA")
        ->delimiter(',')
        ->allow_extra_args(false);
  };
  const auto add_limit = [&](const char* flag, Given& given, const char* type, const char* help) {
    const auto keep = [&given](const std::string& text) { given = text; };
    command.add_option_function<std::string>(flag, keep, help)->type_name(type);
  };
  command.add_option("HOST", arguments.hosts, "Names, or Slurm host lists such as gpu-[01-04,07]")
      ->required();
  command.add_option("--for", arguments.length, "How long, such as 12h or 5s")
      ->type_name("LENGTH")
      ->required();
  add_list("--require", arguments.required, "Which must pass, or all; the rest must only not fail");
  add_list("--ignore", arguments.ignored, "Which are not judged at all");
  command.add_flag("--no-uplinks", arguments.no_uplinks,
                   "Leave out the uplinks of the hosts' leaves");
  command.add_flag("--all", arguments.all, "List every cable, with its figures");
  add_limit("--speed", arguments.speed, "GBPS", "For cables that the topology gives none");
  add_limit("--max-errors", arguments.most_errors, "N", "Damaged frames on a cable (0)");
  add_limit("--max-pre-fec-ber", arguments.most_pre_fec_ber, "RATIO",
            "Bit errors before FEC (2.4e-5)");
  add_limit("--max-flaps", arguments.most_flaps, "N", "Link-downs of a cable (0)");
  add_limit("--min-load", arguments.least_load, "PCT", "Mean load each way (25)");
  add_limit("--rule-out-loss", arguments.loss_ruled_out, "PCT",
            "What probes must rule out (0.1; 1 under 10m; 5 under 1m)");
  add_limit("--min-confidence", arguments.least_confidence, "PCT",
            "From which a diagnosis fails a cable (90)");
  add_limit("--max-gap", arguments.longest_gap, "LENGTH",
            "Time that may go unwatched, in all (0s)");
  command.footer(kAcceptFooter);
}

Result<acceptance::Rules> rules_of(const AcceptArguments& arguments) {
  const auto length = parse_duration(arguments.length);
  if (!length) return fail("--for: {}", length.error().message);
  if (*length < 1s || *length > acceptance::Rules::kLongest)
    return fail("--for: a run lasts from 1 s to {} days", acceptance::Rules::kLongest / 24h);
  acceptance::Rules rules(*length);
  rules.uplinks = !arguments.no_uplinks;
  FABRICSCOPE_TRY(rules.choose(arguments.required, arguments.ignored));
  if (arguments.speed)
    FABRICSCOPE_TRY(
        take_number("--speed", arguments.speed, 0.001, 1e5, rules.speed_gbps.emplace()));
  FABRICSCOPE_TRY(take_number("--max-errors", arguments.most_errors, 0, 1e15, rules.most_errors));
  FABRICSCOPE_TRY(
      take_number("--max-pre-fec-ber", arguments.most_pre_fec_ber, 0, 1, rules.most_pre_fec_ber));
  FABRICSCOPE_TRY(take_number("--max-flaps", arguments.most_flaps, 0, 1e6, rules.most_flaps));
  FABRICSCOPE_TRY(take_percent("--min-load", arguments.least_load, 0, rules.least_load));
  FABRICSCOPE_TRY(
      take_percent("--rule-out-loss", arguments.loss_ruled_out, 1e-6, rules.loss_ruled_out));
  FABRICSCOPE_TRY(
      take_percent("--min-confidence", arguments.least_confidence, 1, rules.least_confidence));
  if (!arguments.longest_gap) return rules;
  const auto gap = parse_duration(*arguments.longest_gap);
  if (!gap) return fail("--max-gap: {}", gap.error().message);
  if (*gap >= *length) return fail("--max-gap must be shorter than the run");
  rules.longest_gap = *gap;
  return rules;
}

}  // namespace fabricscope::cli
