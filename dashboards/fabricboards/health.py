"""Can fabricscope itself be trusted now?"""

from .board import dashboard
from .links import Json, link_to, series_link
from .panels import WHOLE_IS_GOOD, YES_OR_NO, Column, graph, stat, states, table
from .promql import FABRIC, by, metric, one, rate

_OURS = f'{FABRIC}, job=~"fabricscope-.+"'


def _share(title: str, description: str, part: str, whole: str) -> Json:
    return stat(title, description, f"{one(part)} / {one(whole)}", "percentunit", WHOLE_IS_GOOD)


def _is_up(title: str, role: str) -> Json:
    return stat(title, "Whether Prometheus can scrape it.",
                f'max(up{{{FABRIC}, job="fabricscope-{role}"}})', words=YES_OR_NO)


def build() -> Json:
    alerts = "severity, alertname, job, incident"
    firing = f'ALERTS{{{FABRIC}, alertname=~"Fabricscope.+", alertstate="firing"}}'
    return dashboard("health", "Own health", "Can fabricscope itself be trusted now?", [
        _is_up("Analyzer is up", "analyzer"),
        _is_up("Collector is up", "collector"),
        stat("Evidence is current", "Whether the analyzer is level with the collector.",
             one("analyzer_evidence_current"), link=link_to("overview", "Fabric overview"),
             words=YES_OR_NO),
        _share("Hosts reporting", "`fabricscope status` names the others.", "hosts_reporting",
               "hosts"),
        _share("Links covered", "`fabricscope coverage` says why the others are not.",
               "links_covered", "links"),
        _share("Ports counted", "`fabricscope status --counters` says why the others are not.",
               "ports_counted", "links"),
        table("Alerts firing", "Each has an entry in the runbook.", alerts,
              [Column("", by(alerts, firing))], sort_by="severity"),
        states("In order", "Red needs a look: see the runbook.", {
            "evidence": one("analyzer_evidence_current"),
            "topology file": one("collector_topology_current"),
            "configs": f"min({metric('config_current')})",
            "credentials": f"min({metric('credentials_current')})",
            "Alertmanager": one("alertmanager_up"),
            "recovery's breaker": f"1 - {one('recovery_breaker_tripped')}"}),
        graph("Agents", "As the collector sees them.", "none",
              {"{{state}}": by("state", metric("collector_agents")),
               "paused": one("collector_agents_paused")}, 8),
        graph("Probes", "Follow-up probes that are clipped delay a diagnosis.", "pps",
              {"all": one("probes_per_second"),
               "follow-up": f"sum({rate('collector_burst_probes_granted')})",
               "clipped": f"sum({rate('collector_burst_probes_clipped')})"}, 8),
        graph("Counter sources", "Polled switches, and NICs that cannot be read in full.", "none",
              {"{{state}}": by("state", metric("counter_sources"))}, 8),
        graph("Reports", "Failed commits mean a full or failing disk.", "ops",
              {"stored": f"sum({rate('collector_reports')})",
               "repeated": f"sum({rate('collector_duplicate_reports')})",
               "failed commits": f"sum({rate('collector_commit_failures')})",
               "lost by agents": f"sum({rate('agent_reports_dropped')})"}, 8),
        graph("The analyzer's lag", "In records of the log. The two are scraped at different "
              "moments, so only a steady climb means anything.", "short",
              {"behind": f"clamp_min({one('collector_log_head')} - {one('analyzer_log_cursor')}, "
                         "0)"}, 8),
        graph("Longest spools", "Reports that wait on a host for the collector.", "none",
              {"{{host}}": f"topk(5, {by('host', metric('agent_spooled_reports'))})"}, 8,
              [series_link("host")]),
        graph("Recovery", "`fabricscope actions` lists them.", "none",
              {"{{state}}": by("state", metric("recovery_actions")),
               "flagged": one("recovery_actions_flagged"),
               "silences": one("silences_active")}, 8),
        graph("Series", "What Prometheus keeps of each scrape, summed over the targets.", "short",
              {"{{job}}": f"sum by (job) (scrape_samples_post_metric_relabeling{{{_OURS}}})"}, 8),
        graph("Scrape times", "The slowest target of each kind.", "s",
              {"{{job}}": by("job", f"scrape_duration_seconds{{{_OURS}}}")}, 8),
        table("Versions", "What is running.", "program, version",
              [Column("daemons", f"count by (program, version) ({metric('build_info')})", "none")],
              24, 6, "program"),
    ])
