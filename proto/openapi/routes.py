"""Every route of the daemons. After a change here or in a .proto file, run generate.py."""

from route import AGENT, COLLECTOR, DAEMONS, SERVERS, Parameter, Route, Undescribed

_TIME = "RFC 3339, `2026-12-25 10:00` in UTC, `now`, or an age such as `90s`, `2h` or `2d`"

INCIDENT = Parameter("incident", "Its id, or the start of that", "inc-43f4a2f1")
ACTION = Parameter("action", "Its id, or the start of that", "act-3fa9c01d2e")
SILENCE = Parameter("silence", "Its id, or the start of that", "sil-3fa9c01d2e")
_LISTED = [Parameter("state", "Which to list", "open", "all", choices=("open", "all")),
           Parameter("limit", "How many to list", 1, 200, within=(1, 10_000))]

BAD_QUERY = {400: "A parameter is missing or wrong"}
BY_ID = {404: "None has that id", 409: "Several ids begin so"}
NO_TOPOLOGY = {503: "The analyzer has no topology yet"}
ORDER = {400: "The body is malformed, or a name or a note is too long",
         415: "The request has neither of the two content types"}
_RECOVERY_ORDER = {**ORDER, 500: "It is in force, but the journal could not be written",
                   503: "The analyzer is stopping"}
_ORDER_BY_ID = {**_RECOVERY_ORDER, **BY_ID,
                409: "Several ids begin so, or its state does not allow this"}
_PASSED_ON = {502: "The analyzer cannot ask the collector"}
_FLEET_ORDER = {**ORDER, **_PASSED_ON, 400: "The body is malformed, or names an unknown host",
                409: "The collector's state or settings do not allow this",
                503: "The collector cannot store it"}
_SIGNED = {"by": "night-shift", "note": "ticket 8812"}

ROUTES = [
    Route("GET /v1/status", "getStatus", "The verdict, and anything that limits it", "Status"),
    Route("GET /v1/incidents", "listIncidents", "Incidents, open ones and the newest first",
          "Incidents",
          [Parameter("state", "Which to list: the open ones, or all if a period is given", "all",
                     choices=("open", "resolved", "all")),
           Parameter("since", f"Those that lasted beyond this. {_TIME}", "2h"),
           Parameter("until", f"Those that began before this. {_TIME}", "now"),
           Parameter("kind", "Kinds, separated by commas", "packet_loss,corruption"),
           Parameter("severity", "Of page, ticket and info, separated by commas", "page,ticket"),
           Parameter("component", "A device, a Slurm host list, DEVICE:PORT or a link", "leaf-0"),
           Parameter("job", "Those that affected this job", "4711"),
           Parameter("limit", "How many to list", 1, 500, within=(1, 5000)),
           Parameter("after", "The `next` of the page before")],
          refusals={**BAD_QUERY,
                    404: "No such component or job is known; `nearest` has names like it"}),
    Route("GET /v1/incidents/{incident}", "getIncident",
          "An incident's suspects, evidence and next step", "Incident", [INCIDENT], refusals=BY_ID),
    Route("GET /v1/incidents/{incident}/ticket", "getTicket",
          "An incident, told for a technician or a provider", "Ticket", [INCIDENT], refusals=BY_ID),
    *(Route(f"POST /v1/incidents/{{incident}}/{verb}", name, summary, "Incident", [INCIDENT],
            "IncidentOrder", _SIGNED,
            {**ORDER, **BY_ID, 409: "Several ids begin so, or it has no room for another note"})
      for verb, name, summary in (
          ("ack", "acknowledgeIncident", "Say that someone is seeing to an incident"),
          ("unack", "unacknowledgeIncident", "Take an acknowledgement back"),
          ("notes", "addIncidentNote", "Put a note on an incident"))),
    Route("GET /v1/triage", "getTriage", "Whether it was the network, for some hosts or a job",
          "Triage",
          [Parameter("subject", "Names or Slurm host lists, or a job's id", "gpu-[01-04]",
                     required=True),
           Parameter("since", _TIME, "10m", "2h"), Parameter("until", _TIME, "now", "now"),
           Parameter("subject_type", "For a name that could be either", "hosts",
                     choices=("hosts", "job"))],
          refusals={400: "The subject or the period is wrong, or the job did not run then",
                    404: "No such host or job is known; `nearest` has names like it",
                    **NO_TOPOLOGY}),

    Route("GET /v1/coverage", "getCoverage", "Which links probes cross", "Coverage"),
    Route("GET /v1/path", "getPaths", "The flows between two hosts or NICs", "Paths",
          [Parameter("src", "HOST or HOST:PORT", "gpu-01", required=True),
           Parameter("dst", "HOST or HOST:PORT", "gpu-03", required=True)],
          refusals={**BAD_QUERY, 404: "The topology has no such host or port", **NO_TOPOLOGY}),
    Route("GET /v1/port", "getPort", "The counters at both ends of a cable", "PortView",
          [Parameter("name", "DEVICE:PORT", "gpu-01:eth0", required=True)],
          refusals={**BAD_QUERY, 404: "The topology has no such port", **NO_TOPOLOGY}),
    Route("GET /v1/top", "getTop", "The worst ports of the last 5 minutes", "Top",
          [Parameter("by", "What to rank by", "load", "errors",
                     choices=("errors", "discards", "pauses", "load")),
           Parameter("limit", "How many to list", 5, 20, within=(1, 1000))], refusals=BAD_QUERY),
    Route("GET /v1/balance", "getBalance", "How equal-cost links share flows and bytes", "Balance",
          [Parameter("switch", "Each link of this one, in place of the worst groups", "leaf-0")],
          refusals={404: "The topology has no such switch", **NO_TOPOLOGY}),
    Route("POST /v1/check", "check", "Probe among some hosts now; the reply waits for the verdict",
          "Check", body="CheckRequest", example={"hosts": ["gpu-01", "gpu-02"], "seconds": 1},
          refusals={400: "The body is malformed, or names an unknown host",
                    503: "The analyzer is not level with the collector, or runs eight checks"}),
    Route("POST /v1/plan/ports", "planPorts",
          "Source ports that spread a job's flows; the reply waits for the traces", "PortPlan",
          body="PortPlanRequest", example={"hosts": ["gpu-01", "gpu-03"], "seconds": 3},
          refusals={400: "The body is malformed, or names an unknown host, NIC or job",
                    503: "The analyzer is not level with the collector, or makes four plans"}),

    Route("GET /v1/jobs", "listJobs", "The running jobs", "Jobs"),
    Route("GET /v1/jobs/{job}", "getJob", "Why a job is or was slow or stuck", "JobView",
          [Parameter("job", "Its id", "4711"), Parameter("at", f"As it was then. {_TIME}", "now")],
          refusals={**BAD_QUERY, 404: "No such job is on record"}),
    Route("POST /v1/jobs", "declareJob", "Say that a job runs on some hosts, or has ended",
          "JobDeclaration", body="JobDeclaration",
          example={"id": "4712", "hosts": ["gpu-[01-02]"], "name": "pretrain"}, on=COLLECTOR,
          refusals={400: "The job is malformed", 503: "The collector cannot store it",
                    409: "It is a scheduler's job, the job or a NIC is unknown, or there is no "
                         "room"}),
    Route("POST /v1/steps", "reportStep", "Say that one rank has finished one step",
          "google.protobuf.Empty", body="Step", on=AGENT, access="local", json_only=True,
          example={"job": "4712", "rank": 0, "ranks": 2, "step": 1, "seconds": 1.5},
          refusals={400: "A field is missing or wrong", 413: "The body is too long for a step",
                    429: "The agent follows as many processes as it can"}),

    Route("GET /v1/actions", "listActions", "What recovery has done, refused or would have done",
          "Actions", _LISTED, refusals=BAD_QUERY),
    Route("GET /v1/actions/{action}", "getAction", "An action, with its evidence", "Action",
          [ACTION], refusals=BY_ID),
    *(Route(f"POST /v1/actions/{{action}}/{verb}", name, summary, "Action", [ACTION], "Order",
            _SIGNED, _ORDER_BY_ID) for verb, name, summary in (
                ("approve", "approveAction", "Let an action go ahead"),
                ("repaired", "markActionRepaired", "Say that its target has been repaired"),
                ("undo", "undoAction", "Put its target back, or decline it"))),
    Route("GET /v1/recovery", "getRecovery", "Recovery's mode, hooks and limits", "RecoveryStatus"),
    *(Route(f"POST /v1/recovery/{verb}", name, summary, "RecoveryStatus", (), "Order", _SIGNED,
            _RECOVERY_ORDER) for verb, name, summary in (
                ("pause", "pauseRecovery", "Stop every apply, trial and return"),
                ("resume", "resumeRecovery", "End that pause"),
                ("reset", "resetBreaker", "Close the breaker"))),
    Route("GET /v1/silences", "listSilences", "The silences", "Silences", _LISTED,
          refusals=BAD_QUERY),
    Route("POST /v1/silences", "addSilence", "Announce maintenance", "Silence",
          body="SilenceRequest",
          example={"components": ["gpu-04"], "seconds": 1800, "reason": "kernel upgrade"},
          refusals={**_RECOVERY_ORDER, 400: "The body is malformed, or names an unknown component",
                    503: "The analyzer has no topology yet, or is stopping"}),
    Route("GET /v1/silences/{silence}", "getSilence", "A silence, with its comparison", "Silence",
          [SILENCE], refusals=BY_ID),
    Route("POST /v1/silences/{silence}/end", "endSilence", "End a silence", "Silence", [SILENCE],
          "Order", _SIGNED, _ORDER_BY_ID),
    Route("GET /v1/report", "getReport", "Failures, repair times and a checkpoint interval",
          "Report",
          [Parameter("since", _TIME, "7d", "30d"), Parameter("until", _TIME, "now", "now"),
           Parameter("job_hosts", "Of the job to advise; by default all that there are", 512,
                     within=(1, 10_000_000)),
           Parameter("checkpoint_seconds", "What a checkpoint takes", 30, 60, within=(1, 86_400))],
          refusals=BAD_QUERY),

    Route("GET /v1/topologies", "listTopologies", "The versions of the topology, newest first",
          "TopologyVersions", on=COLLECTOR),
    Route("GET /v1/topology", "getTopology", "One version of the topology", "wire.Topology",
          [Parameter("version", "`current`, `previous` or the start of a version", "current",
                     "current")], on=COLLECTOR,
          refusals={404: "There is no such version", 409: "Several versions begin so"}),
    Route("GET /v1/probes", "getProbing", "Which probes are paused, and the age of their key",
          "Probing", on=SERVERS, refusals=_PASSED_ON),
    Route("GET /v1/agents", "listAgents", "Who has enrolled", "Enrolments", on=SERVERS,
          refusals=_PASSED_ON),
    *(Route(f"POST /v1/{path}", name, summary, reply, (), "FleetOrder", {"hosts": hosts},
            _FLEET_ORDER, SERVERS) for path, name, summary, reply, hosts in (
                ("probes/pause", "pauseProbes", "Pause the probes of some hosts, or of all",
                 "Probing", ["gpu-02"]),
                ("probes/resume", "resumeProbes", "End that pause", "Probing", ["gpu-02"]),
                ("probes/rotate-key", "rotateProbeKey", "Replace the probe key", "Probing", []),
                ("agents/revoke", "revokeAgents", "Shut hosts out, until they are forgotten",
                 "Enrolments", ["gpu-02"]),
                ("agents/forget", "forgetAgents", "Free the names of hosts, to enrol again",
                 "Enrolments", ["gpu-02"]))),

    Route("GET /v1/openapi.json", "getOpenApi", "This description", "application/json"),
    Route("GET /metrics", "getMetrics", "Prometheus text", "text/plain", on=DAEMONS),
    Route("GET /healthz", "getHealth", "Whether the daemon serves", "text/plain", on=DAEMONS,
          access="open"),
    Route("GET /readyz", "getReadiness", "Whether the daemon can do its work", "text/plain",
          on=DAEMONS, access="open", refusals={503: "It cannot, for the cause that is given"}),
]

UNDESCRIBED = [
    Undescribed(COLLECTOR, ["POST /v1/enrol", "GET /v1/hello", "POST /v1/plan", "POST /v1/reports",
                            "POST /v1/job-reports"], "The agents' protocol, in proto/agent.proto"),
    Undescribed(COLLECTOR, ["GET /v1/log", "POST /v1/probes"],
                "The analyzer's protocol, in proto/log.proto"),
]
