"""Exposes a coroutine as POST /api/NAME."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from aiohttp import web

from rtvc.core.errors import RtvcError
from rtvc.panel.context import CONTEXT_KEY, PanelContext

type Action = Callable[..., Awaitable[Any]]


def register_action(
    routes: web.RouteTableDef, *, cancel_on_disconnect: bool = False, changes_catalog: bool = False
) -> Callable[[Action], Action]:
    """Decorate `async def NAME(context, *, ...)`, whose keyword parameters are the typed fields of the JSON body.

    The reply is {"result", "revision"}. The action runs to its end even if the page disconnects, unless
    `cancel_on_disconnect`. With `changes_catalog`, the next state includes what it did to voices and takes.
    """

    def register(action: Action) -> Action:
        fields: list[Any] = [
            (p.name, p.annotation) if p.default is p.empty else (p.name, p.annotation, p.default)
            for p in inspect.signature(action).parameters.values()
            if p.kind is p.KEYWORD_ONLY
        ]
        body_type = msgspec.defstruct(action.__name__, fields, kw_only=True, forbid_unknown_fields=True)

        async def run_action(context: PanelContext, body: msgspec.Struct) -> dict[str, Any]:
            result = await action(context, **msgspec.structs.asdict(body))
            if changes_catalog:
                context.refresh_catalog()
            context.revision += 1
            return {"result": result, "revision": context.revision}

        @routes.post(f"/api/{action.__name__}")
        async def handle_request(request: web.Request) -> web.Response:
            try:
                body = msgspec.json.decode(await request.read(), type=body_type)
            except (ValueError, RecursionError) as error:
                raise RtvcError(f"the request for {action.__name__} is invalid ({error!s:.200}).") from None
            task = asyncio.create_task(run_action(request.app[CONTEXT_KEY], body))
            task.add_done_callback(lambda _: task.cancelled() or task.exception())  # an unread error is not logged
            if not cancel_on_disconnect:
                await asyncio.wait([task])  # unlike `await task`, does not pass a cancellation on
            return web.json_response(await task)

        return action

    return register
