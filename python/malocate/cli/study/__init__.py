"""`malocate study`: runs a study through spreadsheets."""

from ..arguments import Commands
from . import add, corrections, export, plan, report, requests, status, tell


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "study",
        help="run a study through spreadsheets",
        description="Run a study: init once; ask, measure and tell in turn; export and report.",
    )
    steps = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (plan, requests, tell, corrections, add, status, export, report):
        module.register(steps)
