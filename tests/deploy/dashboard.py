"""The dashboard's panels, and their queries as Grafana would send them."""

import json
import re

from support import CHART

DASHBOARD = json.loads((CHART / "monitoring/dashboard.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
VARIABLES = {
    "fleet": "tunefleet",
    "campaign": ".*",
    "model": ".*",
    "tasks": "10",
    "__rate_interval": "1m",
    "__range": "1h",
}


def interpolate(query, **filters):
    return re.sub(r"\$(\w+)", lambda found: (VARIABLES | filters)[found[1]], query)
