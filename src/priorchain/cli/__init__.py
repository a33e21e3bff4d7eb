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
    # Before torch loads: its idle threads would spin, and take the cores from other agents.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Importing makes many objects and no garbage, and collecting would take a tenth of the start.
    gc.set_threshold(100_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Through this package, some kinds of model make transformers run code from the Hub regardless.
    sys.modules["kernels"] = None  # type: ignore[assignment]
    log, handler = logging.getLogger("priorchain"), logging.StreamHandler()
    handler.setFormatter(_OneLine())
    log.addHandler(handler)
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
        status, code, message = error.exit_status, error.code, str(error)
    except OSError as error:
        status, code, message = 1, "OS_ERROR", str(error)
    except ModuleNotFoundError as error:
        status, code = 1, "NOT_INSTALLED"
        message = (
            f"this command needs {error.name}, which a node's install leaves out: run "
            "`scripts/setup` without --node, or `pip install .` in Priorchain's folder"
        )
    except typer.TyperException as error:
        status, code, message = error.exit_code, "USAGE", error.format_message()
    except typer.Abort:
        status, code, message = 1, "INTERRUPTED", "interrupted"
    except (MemoryError, RuntimeError) as error:
        from priorchain.member.models.options import SAVING_MEMORY, is_out_of_memory

        if not is_out_of_memory(error):
            raise
        status, code, message = os.EX_CONFIG, "OUT_OF_MEMORY", f"out of memory: {SAVING_MEMORY}"
    message = _one_line(message)
    if "--json" in arguments:
        print(json.dumps({"error": {"code": code, "message": message}}))
    print(f"error: {message}", file=sys.stderr)
    return int(status)


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _one_line(record.getMessage())


def _one_line(message: str) -> str:
    from priorchain.chain.readable import printable

    return printable(" ".join(message.split()))
