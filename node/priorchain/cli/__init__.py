"""The `priorchain` command.

Commands import torch, NumPy and SQLAlchemy inside their bodies, so that the others start quickly.
"""

import gc
import json
import logging
import os
import signal
import sys

import typer

from priorchain_ledger import PriorchainError


def main() -> None:
    # Before gRPC loads: its own log lines would break the rule of one line for an error.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Importing makes many objects and no garbage, and collecting would take a tenth of the start.
    gc.set_threshold(100_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    log = logging.getLogger("priorchain")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    status = run(sys.argv[1:])
    if "torch" not in sys.modules:  # its extensions would report leaks
        gc.freeze()  # for the same reason: the interpreter collects as it exits
    sys.exit(status)


def run(arguments: list[str]) -> int:
    from priorchain.cli.app import app

    try:
        status = app(arguments, prog_name="priorchain", standalone_mode=False)
        if status != 130:
            return status or 0
        code, message = "INTERRUPTED", "interrupted"
    except PriorchainError as error:
        status, code, message = 1, error.code, str(error)
    except OSError as error:
        status, code, message = 1, "OS_ERROR", str(error)
    except typer.TyperException as error:
        status, code, message = error.exit_code, "USAGE", error.format_message()
    except typer.Abort:
        status, code, message = 1, "INTERRUPTED", "interrupted"
    # A node wrote some of these messages, so nothing in them may steer the terminal.
    message = "".join(c if c.isprintable() else " " for c in " ".join(message.split()))
    if "--json" in arguments:
        print(json.dumps({"error": {"code": code, "message": message}}))
    print(f"error: {message}", file=sys.stderr)
    return int(status)
