"""Render a template into one file that works offline."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from praxis_contracts.storage import atomic
from praxis_eval.report import phrases


def write_page(path: Path, template: str, packages: tuple[str, ...] = (), **values: Any) -> None:
    """`packages` have `templates` folders of their own, whose pages may extend ours."""
    loaders = [jinja2.PackageLoader(name) for name in (*packages, "praxis_eval.report")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in (
        "number",
        "percent",
        "interval",
        "points",
        "effect",
        "p_value",
        "verdict",
        "setting",
    ):
        environment.filters[name] = getattr(phrases, name)
    environment.filters["zip"] = zip
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    with atomic(path) as temporary:
        temporary.write_text(environment.get_template(template).render(values), encoding="utf-8")
