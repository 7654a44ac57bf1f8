"""The TOML file of a study. Its keys are the arguments of `Study.create`, `Market` and `Axis`."""

import math
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ... import Market, Observations
from ..markets import MARKET_KEYS, build_markets
from ..sources import Sources, refuse_unknown

_OPTIONS = (
    *("budget", "goal", "top", "p", "loss", "target_error"),
    *("strategy", "design", "method", "share", "seed"),
)


def read_config(path: Path) -> tuple[list[Market], dict[str, Observations], dict[str, Any]]:
    """The markets, the data in hand, and the other arguments of `Study.create`."""
    with blaming(path):
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        refuse_unknown(content, (*_OPTIONS, "defaults", "market"))
        defaults, entries = content.pop("defaults", {}), content.pop("market", None)
        if not isinstance(entries, list) or not entries:
            raise ValueError("it needs at least one [[market]] section")
        for entry in (defaults, *entries):
            refuse_unknown(entry, MARKET_KEYS)
        markets, data = build_markets([defaults | x for x in entries], Sources(path.parent))
    if "seed" in content:
        content["random_state"] = content.pop("seed")
    if content.get("p") == "inf":
        content["p"] = math.inf
    return markets, data, content


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
