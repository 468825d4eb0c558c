"""`textsod serve` and `textsod demo`: the two commands that listen on a port."""

import argparse
from importlib import import_module
from importlib.util import find_spec

from textsod.commands.options import Commands, add_command, add_model, load_pipeline, positive


def register(commands: Commands) -> None:
    """Add them."""
    demo = add_command(commands, "demo", "Try it in a browser.")
    serve = add_command(commands, "serve", "Answer over HTTP. /docs describes the API.")
    for parser, port, run in ((demo, 7860, _demo), (serve, 8000, _serve)):
        parser.add_argument("--host", default="127.0.0.1", help="default: this machine alone")
        parser.add_argument("--port", type=_port, default=port, help=f"default: {port}")
        add_model(parser)
        parser.set_defaults(run=run)
    add = serve.add_argument
    add("--max-upload", type=positive, default=100, metavar="MB", help="default: 100")
    add("--queue", type=positive, default=32, help="requests at once, before 503 (default: 32)")
    add("--keep", type=positive, default=24, help="uploaded photos to keep (default: 24)")


def _port(text: str) -> int:
    if (number := positive(text)) > 65535:
        raise ValueError(text)
    return number


def _demo(options: argparse.Namespace) -> None:
    (pipeline := load_pipeline(options)).warm_up()
    package = (
        "textsod.demos" if find_spec("textsod.demos") else "demos"
    )  # Installed, or a checkout.
    import_module(f"{package}.app").launch(pipeline, options.host, options.port)


def _serve(options: argparse.Namespace) -> int:
    import uvicorn

    from textsod.server.app import create_app

    (pipeline := load_pipeline(options)).warm_up()
    app = create_app(pipeline, options.max_upload, options.queue, options.keep)
    try:
        # An access log would hold photos' ids, which are all that guards them.
        uvicorn.run(app, host=options.host, port=options.port, access_log=False)
    except SystemExit:  # It has said why it can't listen.
        return 2
    return 0
