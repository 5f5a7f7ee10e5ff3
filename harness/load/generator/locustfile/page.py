"""What we add to Locust's web page: checks of its form, and a banner with the verdict."""

import math
from importlib.resources import files
from time import monotonic
from typing import TYPE_CHECKING, Any

from flask import Response, jsonify, request
from locust.env import Environment
from locust.runners import STATE_CLEANUP, STATE_RUNNING, STATE_STOPPING
from werkzeug.datastructures import ImmutableMultiDict

from harness._util.text import sanitize
from harness.errors import HarnessError
from harness.load.plan import bad_option

if TYPE_CHECKING:
    from harness.load.generator.locustfile.session import Session


def extend_page(environment: Environment, session: "Session") -> None:
    web_ui: Any = environment.web_ui
    options: Any = environment.parsed_options
    app, guarded = web_ui.app, web_ui.auth_required_if_enabled
    swarm = app.view_functions["locust.swarm"]
    ends_at: float | None = None

    def checked_swarm() -> Any:
        """Serves both Start and Edit."""
        nonlocal ends_at
        try:
            session.prepare(request.form.get("host"), _rate(request.form.get("rate", options.rate)))
        except HarnessError as error:
            session.notice = sanitize(str(error), None)  # Edit closes its form without showing it
            return jsonify(success=False, message=session.notice, host=environment.host)
        if session.state != "running":
            options.run_time = ends_at = None  # Locust would keep the last run's time.
        elif ends_at and not request.form.get("run_time"):
            # Locust cancels its timer on every Edit, so it is given the time that is left.
            left = ("run_time", str(max(1, math.ceil(ends_at - monotonic()))))
            others = [pair for pair in request.form.items(multi=True) if pair[0] != "run_time"]
            request.form = ImmutableMultiDict([*others, left])
        reply = swarm()
        if seconds := reply.get_json().get("run_time"):
            ends_at = monotonic() + seconds
        session.follow_rate()
        return reply

    def show_current_rate() -> dict[str, Any]:
        web_ui.template_args["extra_options"]["rate"]["default_value"] = options.rate
        return {}

    def amend(response: Response) -> Response:
        if request.endpoint == "locust.index" and response.status_code == 200:
            script = (files(__package__) / "page.js").read_text("utf-8")
            page = response.get_data(as_text=True)
            response.set_data(page.replace("</body>", f"<script>{script}</script></body>"))
        elif request.endpoint == "locust.request_stats" and response.is_json:
            # The page stops asking once it sees any other state, and would show that one for good.
            stats = response.get_json()
            if stats["state"] in (STATE_CLEANUP, STATE_STOPPING):
                return jsonify(stats | {"state": STATE_RUNNING})
        return response

    def verdict() -> Response:
        return jsonify(state=session.state, reason=session.reason, notice=session.notice)

    app.view_functions["locust.swarm"] = guarded(checked_swarm)
    app.add_url_rule(f"{options.web_base_path}/verdict", "verdict", guarded(verdict))
    app.context_processor(show_current_rate)
    app.after_request(amend)


def _rate(text: str | float) -> float:
    try:
        return float(text)
    except ValueError:
        raise bad_option(f"the rate must be a number, or 0 for users, not {text!r}") from None
