"""Checking dashboards against the schema that Grafana publishes as TypeScript types.

Each part of a dashboard is written as a constant of its type, and TypeScript's compiler judges it.
"""

import json
import re
import subprocess
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from fabriclab import Unavailable, unpacked
from fabriclab.bed import require_tools
from fabriclab.lab import Json

from .grafana import properties_of

# All are under Apache-2.0. The SDK has the types of Prometheus's queries, and `data` the units.
_PACKAGES = {"@grafana/schema": "11.6.16", "@grafana/data": "11.6.16",
             "@grafana/grafana-foundation-sdk": "0.0.21", "typescript": "5.6.3"}
_PANELS = {"stat": "Stat", "table": "Table", "timeseries": "TimeSeries",
           "state-timeline": "StateTimeline"}
# JSON has an enum's value, where TypeScript would want its name.
_PRELUDE = """\
import * as schema from '@grafana/schema';
import * as dashboard from '@grafana/grafana-foundation-sdk/dist/dashboard/types.gen';
import * as prometheus from '@grafana/grafana-foundation-sdk/dist/prometheus/types.gen';
type Json<T> = unknown extends T ? T : T extends string ? `${T}`
  : T extends object ? {[K in keyof T]: Json<T[K]>} : T;
type Query = Omit<prometheus.Dataquery, '_implementsDataqueryVariant'>;
"""


def _fetch(package: str) -> Path:
    def unpack(scratch: Path) -> Path:
        outcome = subprocess.run(["npm", "pack", f"{package}@{_PACKAGES[package]}"], cwd=scratch,
                                 capture_output=True, text=True)
        if outcome.returncode != 0:
            raise Unavailable(f"npm could not fetch {package}: {outcome.stderr.strip()}")
        with tarfile.open(next(scratch.glob("*.tgz"))) as archive:
            archive.extractall(scratch)
        return scratch / "package"
    return unpacked.cached(f"npm-{package.rpartition('/')[2]}-{_PACKAGES[package]}",
                           package, unpack, "npm")


class Schema:
    def __init__(self, scratch: Path) -> None:
        """Raises Unavailable without npm or its packages."""
        require_tools(["node", "npm"], "dashboards")
        self._scratch = scratch
        self._modules = scratch / "node_modules"
        (self._modules / "@grafana").mkdir(parents=True)
        for package in _PACKAGES:
            (self._modules / package).symlink_to(_fetch(package))
        data = self._modules / "@grafana/data/dist/esm"
        self._units = set(re.findall(r'\bid: "(.+?)"',
                                     (data / "valueFormats/categories.mjs").read_text()))
        self._transformations = set(re.findall(
            r'\] = "(\w+)"', (data / "transformations/transformers/ids.mjs").read_text()))

    def check(self, boards: Mapping[str, Json]) -> dict[str, list[str]]:
        """The problems of each dashboard."""
        imports = "".join(
            f"import * as {it} from '@grafana/schema/dist/esm/raw/composable/{it.lower()}/panelcfg"
            f"/x/{it}PanelCfg_types.gen';\n" for it in _PANELS.values())
        for name, board in boards.items():
            (self._scratch / f"{name}.ts").write_text(imports + _PRELUDE + "".join(
                f"const part{number}: Json<{kind}> = {json.dumps(value)};\n"
                for number, (kind, value) in enumerate(_parts_of(board))))
        outcome = subprocess.run(
            ["node", self._modules / "typescript/bin/tsc", "--noEmit", "--strict", "--skipLibCheck",
             "--preserveSymlinks", "--lib", "es2020", *(f"{it}.ts" for it in boards)],
            cwd=self._scratch, capture_output=True, text=True)
        problems = {name: list(self._unknown_ids(board)) for name, board in boards.items()}
        errors = re.findall(r"^(\S+)\.ts\(\d+,\d+\): (.*(?:\n .*)*)", outcome.stdout, re.MULTILINE)
        if outcome.returncode != 0 and not errors:
            raise AssertionError(outcome.stdout + outcome.stderr)
        for name, text in errors:
            problems[name].append(text)
        return problems

    def _unknown_ids(self, board: Json) -> Iterator[str]:
        for panel in board["panels"]:
            if panel["type"] not in _PANELS:
                yield f"there is no panel {panel['type']}"
            for _, unit in properties_of(panel, "unit"):
                if unit not in self._units and not str(unit).startswith("suffix:"):
                    yield f"there is no unit {unit}"
            for it in panel.get("transformations", []):
                if it["id"] not in self._transformations:
                    yield f"there is no transformation {it['id']}"


def _parts_of(board: Json) -> Iterator[tuple[str, object]]:
    """The dashboard's own type leaves open what belongs to a panel's or a data source's."""
    yield "schema.Dashboard", {**board, "annotations": {}}
    yield "dashboard.AnnotationQuery[]", board["annotations"]["list"]
    for panel in board["panels"]:
        yield "Query[]", panel["targets"]
        if not (kind := _PANELS.get(panel["type"])):
            continue
        yield f"{kind}.Options", panel["options"]
        if custom := panel["fieldConfig"]["defaults"].get("custom"):
            yield f"{kind}.FieldConfig", custom
        for override in panel["fieldConfig"]["overrides"]:
            for it in override["properties"]:
                name = it["id"].removeprefix("custom.")
                owner = "schema.FieldConfig" if name == it["id"] else f"{kind}.FieldConfig"
                yield f"Partial<{owner}>", {name: it["value"]}
