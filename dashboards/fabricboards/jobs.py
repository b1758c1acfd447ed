"""Which jobs are slow or stuck, and whether it is the network."""

from .board import dashboard, variable
from .links import Json, series_link
from .panels import ZERO_IS_GOOD, Column, graph, stat, table
from .promql import by, metric, one, while_current
from .shared import incident_table

_JOBS = 'job_id=~"$job_id"'


def _of_jobs(name: str) -> str:
    return by("job_id", metric(name, _JOBS))


def _graph(title: str, description: str, unit: str, name: str) -> Json:
    return graph(title, description, unit, {"{{job_id}}": f"topk(10, {_of_jobs(name)})"}, 8,
                 [series_link("job_id")])


def build() -> Json:
    def running(network: str) -> str:
        return one("jobs_running", f'network="{network}"')

    def incidents_of(kind: str) -> str:
        return while_current(one("incidents_open", f'kind="{kind}"'))
    affected = metric("job_incident_info", _JOBS)
    incidents = f"{metric('incident_info')} and on (incident) {affected}"
    facts = "job_id, name, user, verdict, network"
    culprits = "job_id, rank, host"
    return dashboard("jobs", "Jobs", "Which jobs are slow or stuck, and is it the network?", [
        stat("Network implicated", "Running jobs that the network is hurting.",
             running("implicated"), scale=ZERO_IS_GOOD),
        stat("Network cleared", "Running jobs whose paths and counters are clean.",
             running("cleared")),
        stat("Network unknown", "Running jobs with too little evidence either way.",
             running("unknown")),
        stat("Hangs", "Open incidents of jobs that are stuck.", incidents_of("job_hang"),
             scale=ZERO_IS_GOOD),
        stat("Stragglers", "Open incidents of jobs that keep waiting for some ranks.",
             incidents_of("straggler"), scale=("green", {1: "orange"})),
        stat("Not listed", "Beyond 100 jobs, only those in trouble and the largest have series. "
             "`fabricscope jobs` has them all.", one("jobs_unlisted")),
        table("Running jobs", "`fabricscope job ID` says why. Click an id to see that job alone.",
              facts,
              [Column("slowdown", _of_jobs("job_slowdown_ratio"), "suffix:x",
                      ("text", {1.1: "orange"})),
               Column("hosts", _of_jobs("job_hosts"), "none"),
               Column("links covered", _of_jobs("job_links_covered_ratio"), "percentunit"),
               Column("", by(facts, metric("job_info", _JOBS)))], 24),
        _graph("Slowdown", "A job's time, over its time without its trouble. It needs step "
               "timings or NCCL Inspector.", "suffix:x", "job_slowdown_ratio"),
        _graph("Time since progress", "It climbs steadily in a hang.", "s",
               "job_progress_age_seconds"),
        graph("Incidents in its way", "Up to four for each job.", "none",
              {"{{job_id}}": f"topk(10, count by (job_id) ({by('job_id, incident', affected)}))"},
              8, [series_link("job_id")]),
        incident_table("Incidents that affect these jobs", incidents, 6),
        table("Ranks that they wait for", "Up to four for each job. Click a host to open it.",
              culprits, [Column("", by(culprits, metric("job_culprit_info", _JOBS)))], 24, 6,
              "job_id"),
    ], [variable("job_id", "Job", f"label_values({metric('job_info')}, job_id)", True)], incidents)
