"""The `safe-wrappers` command."""

import sys
from collections.abc import Sequence

from safe_wrappers.cli.arguments import build_parser
from safe_wrappers.errors import OversightStopped, SafeWrappersError

STOPPED = "Stopped. Every label is kept, as are demonstrations; run the same command to go on."


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(argv))
    # Imported here so that --help and mistakes in the arguments answer at once.
    from safe_wrappers.cli import commands

    try:
        return getattr(commands, options.pop("command").replace("-", "_"))(**options) or 0
    except OversightStopped:
        print(STOPPED)
        return 0
    except KeyboardInterrupt:
        print(f"\n{STOPPED}", file=sys.stderr)
        return 130
    except (SafeWrappersError, OSError) as error:
        print(f"safe-wrappers: {error}", file=sys.stderr)
        return 1
