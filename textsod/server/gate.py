"""What is refused before any work: too many requests at once, and a body too large or too slow."""

import asyncio

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PATIENCE = 120  # Seconds for an upload, which holds a place in the queue.


class Gate:
    """ASGI middleware for POST requests. Others are cheap, and a health check has to pass."""

    def __init__(self, app: ASGIApp, upload: int, queue: int) -> None:
        self.app, self.upload, self.places = app, upload, queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self.app(scope, receive, send)
        if not self.places:
            busy = JSONResponse(
                {"detail": "the queue is full: try again"}, 503, {"Retry-After": "1"}
            )
            return await busy(scope, receive, send)
        announced, received = int(Headers(scope=scope).get("content-length", 0)), 0
        deadline = asyncio.get_running_loop().time() + PATIENCE

        async def limited() -> Message:
            nonlocal received
            if announced <= self.upload:
                try:
                    async with asyncio.timeout_at(deadline):
                        message = await receive()
                except TimeoutError as error:
                    raise HTTPException(408, f"the upload took over {PATIENCE} seconds") from error
                if (received := received + len(message.get("body", b""))) <= self.upload:
                    return message
            raise HTTPException(413, f"the upload is over the limit of {self.upload / 1e6:g} MB")

        self.places -= 1
        try:
            await self.app(scope, limited, send)
        finally:
            self.places += 1
