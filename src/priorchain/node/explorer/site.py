"""Routes and responses. Each page is read from one snapshot, within its client's limits."""

import time
from collections.abc import Callable
from typing import Any

import jinja2
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from priorchain.chain.errors import Busy
from priorchain.node.api.capacity import one_worker
from priorchain.node.api.limits import Quotas
from priorchain.node.consensus.engine import Engine
from priorchain.node.explorer import accounts, network, schemas, search, transactions
from priorchain.node.explorer.formats import FILTERS
from priorchain.node.explorer.index import Index, blocks
from priorchain.node.explorer.visit import Visit
from priorchain_ledger import Fault, Reason, Rejected, history

# Templates escape what users wrote. Should one ever not, the browser still runs none of it.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_BUCKET = "explorer"
_STATUSES = {Reason.NOT_FOUND: 404, Reason.PRUNED: 410}

View = Callable[[Visit], dict[str, Any]]


def explorer(engine: Engine, index: Index, quotas: Quotas) -> Starlette:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= FILTERS
    workers = one_worker("pages", quotas.limits.wait_seconds)

    def render(request: Request, name: str, values: dict[str, Any], status: int = 200) -> Response:
        node = {"genesis": engine.genesis, "height": engine.height, "problem": engine.problem()}
        # What led to an error stays in the search box, to be corrected.
        asked = [*request.query_params.getlist("q"), *request.path_params.values(), ""]
        sought = {"sought": asked[0][:200] if name in ("error", "choice") else ""}
        html = templates.get_template(f"{name}.html").render(node | sought | values)
        return HTMLResponse(html, status, _HEADERS)

    def route(path: str, template: str, view: View) -> Route:
        def respond(request: Request) -> Response:
            assert request.client
            caller, start = quotas.caller(request.client.host), time.thread_time()
            quotas.admit(caller, _BUCKET)
            try:
                with workers.one(caller), index.reading() as (ledger, database):
                    given = {**request.query_params, **request.path_params}
                    values = view(visit := Visit(ledger, database, engine.genesis, given))
                    if "redirect" in values:
                        return RedirectResponse(values["redirect"])
                    indexed = blocks.reach(database).last
                    values |= {
                        "visit": visit,
                        "earliest": history.earliest_height(ledger),
                        "indexed": indexed if indexed < ledger.head().height else None,
                    }
                    return render(request, template, values)
            finally:
                quotas.charge_work(caller, _BUCKET, time.thread_time() - start, 0)

        return Route(path, respond)

    def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            status, cause = error.status_code, error.detail
        elif isinstance(error, Rejected):
            status, cause = _STATUSES.get(error.reason, 400), str(error)
        else:
            status, cause = 429 if isinstance(error, Busy) else 503, str(error)
        return render(request, "error", {"cause": cause}, status)

    def first_page(visit: Visit) -> dict[str, Any]:
        return network.page(visit, engine.present()) | schemas.cards(visit)

    return Starlette(
        routes=[
            route("/", "network", first_page),
            route("/schemas/{name}", "schema", schemas.page),
            route("/schemas/{name}/rounds", "rounds", schemas.all_rounds),
            route("/schemas/{name}/rounds/{number}", "round", schemas.round),
            route("/schemas/{name}/members", "members", schemas.all_members),
            route("/accounts", "accounts", accounts.accounts),
            route("/accounts/{address}", "account", accounts.account),
            route("/blocks", "blocks", transactions.blocks),
            route("/blocks/{height}", "block", transactions.block),
            route("/transactions", "transactions", transactions.latest),
            route("/transactions/{id}", "transaction", transactions.transaction),
            route("/words", "words", lambda visit: {}),
            route("/find", "choice", search.find),
            Mount("/static", StaticFiles(packages=[(__package__, "static")])),
        ],
        exception_handlers=dict.fromkeys([HTTPException, Rejected, Busy, Fault], refuse),
    )
