"""The dashboards as files: current, valid by Grafana's schema, and clean by its lint rules."""

import json
import subprocess
import tempfile
import unittest
from pathlib import Path

from fabriclab import Unavailable
from fabriclab.lab import Json

from .grafana import DASHBOARDS, destination, links_of, lint, load_boards
from .grafana_schema import Schema
from .poller import lacking


def _spoilt(board: Json, sound: str, spoilt: str) -> Json:
    text = json.dumps(board)
    assert sound in text, sound
    return dict(json.loads(text.replace(sound, spoilt, 1)))


class Dashboards(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.boards = load_boards()
        self.sample = self.boards["fabricscope-switch"]

    def test_are_what_their_source_gives(self) -> None:
        subprocess.run([DASHBOARDS / "generate", self.scratch], check=True)
        fresh, committed = ({it.name: it.read_text() for it in folder.iterdir()}
                            for folder in (self.scratch, DASHBOARDS / "grafana"))
        self.assertEqual(len(fresh), 7)
        self.assertTrue(fresh == committed, "run dashboards/generate")

    def test_a_click_leads_on_from_each_and_to_each(self) -> None:
        onward = {uid: {destination(link)[0] for panel in board["panels"]
                        for link in links_of(panel) if link["url"].startswith("/")} - {uid}
                  for uid, board in self.boards.items()}
        self.assertTrue(all(onward.values()), onward)
        self.assertEqual(set().union(*onward.values()), set(self.boards))

    def test_keep_to_the_lint_rules(self) -> None:
        for uid, board in self.boards.items():
            self.assertEqual(lint(board, self.boards), [], uid)
        for sound, spoilt, problem in (
                ('"uid": "fabricscope-switch"', '"id": 4', "a uid and no id"),
                ('"type": "datasource"', '"type": "custom"', "no datasource variable"),
                ('"id": 2,', '"id": 1,', "one id"),
                ('"enable": true', '"enable": false', "not marked"),
                ('"${datasource}"', '"P1809F7CD"', "does not use the datasource"),
                ('"title": "Traffic"', '"title": ""', "no title"),
                ('"description": "Flaps', '"about": "Flaps', "no description"),
                ('"unit": "dBm"', '"unit": ""', "no unit"),
                ("$__rate_interval", "5m", "not over $__rate_interval"),
                ("rate(fabricscope", "sum(fabricscope", "outside rate"),
                ("$switch", "$swich", "no variable swich"),
                ("port=~", "port=", "not escaped"),
                ('{fabric=\\"$fabric\\", ', "{", "mixes fabrics"),
                ("/d/fabricscope-host", "/d/fabricscope-hosts", "no dashboard"),
                ("var-host", "var-node", "no variable node"),
                ("${__url_time_range}", "", "loses the time")):
            self.assertIn(problem, "\n".join(lint(_spoilt(self.sample, sound, spoilt),
                                                  self.boards)))

    def test_fit_grafanas_schema(self) -> None:
        try:
            schema = Schema(self.scratch)
        except Unavailable as error:
            lacking(str(error))
        mistakes = {
            "schemaVersion": ('"schemaVersion": 39, ', ""),
            "graphTooltips": ('"graphTooltip"', '"graphTooltips"'),
            "relative": ('"mode": "absolute"', '"mode": "relative"'),
            "showLegends": ('"showLegend"', '"showLegends"'),
            "lineWith": ('"lineWidth"', '"lineWith"'),
            "colour-text": ('"color-text"', '"colour-text"'),
            "legendFormats": ('"legendFormat"', '"legendFormats"'),
            "titleFormats": ('"titleFormat"', '"titleFormats"'),
            "decibels": ('"unit": "dBm"', '"unit": "decibels"'),
            "organise": ('"organize"', '"organise"'),
            "time-series": ('"timeseries"', '"time-series"')}
        problems = schema.check(self.boards | {
            word: _spoilt(self.sample, *change) for word, change in mistakes.items()})
        self.assertEqual({uid: problems[uid] for uid in self.boards},
                         dict.fromkeys(self.boards, []))
        for word in mistakes:
            self.assertIn(word, "\n".join(problems[word]))
