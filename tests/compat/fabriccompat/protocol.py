"""Messages and routes. A field's name is also its name in JSON."""

import runpy
from pathlib import Path

from descriptors import read_definitions

from . import Surface


def read_messages(root: Path) -> Surface:
    definitions = read_definitions(root)
    surface = {}
    for name, message in definitions.messages.items():
        for it in message.fields:
            # protoc gives an optional field a oneof of its own.
            label = ("repeated" if it.repeated else "optional" if it.oneof == f"_{it.name}"
                     else it.oneof and f"oneof {it.oneof}")
            words = (str(it.number), label, it.type_name or it.type)
            surface[f"field {name}.{it.name}"] = " ".join(filter(None, words))
    for name, values in definitions.enums.items():
        surface |= {f"enum {name}.{value}": str(number) for value, number in values.items()}
    return surface


def read_routes(root: Path) -> Surface:
    """From the table that test_openapi holds the daemons to."""
    table = runpy.run_path(str(root / "proto/openapi/routes.py"))
    surface = {f"route {daemon} {request}": "" for it in table["UNDESCRIBED"] for daemon in it.on
               for request in it.requests}
    for route in table["ROUTES"]:
        required = sorted(it.name for it in route.parameters if it.required)
        for daemon in route.on:
            key = f"route {daemon} {route.request}"
            surface[key] = (f"takes {route.body or 'nothing'}, gives {route.reply}, "
                            f"access {route.access}")
            surface[f"{key} needs"] = " ".join(required)
            for it in route.parameters:
                bounds = "from {} to {}".format(*it.within) if it.within else ""
                surface[f"{key} ?{it.name}"] = bounds
                surface |= {f"{key} ?{it.name}={choice}": "" for choice in it.choices}
    return surface
