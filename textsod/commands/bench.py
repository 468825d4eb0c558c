"""`textsod bench`: speed, as ratios to CLIPSeg in one run."""

import argparse
import json
from pathlib import Path

from textsod.commands.options import Commands, add_command, add_model, load_pipeline, positive


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "bench", "Time the model against CLIPSeg on this machine.")
    parser.add_argument("photos", type=Path, help="a folder; each photo is scaled to a megapixel")
    parser.add_argument("--count", type=positive, default=20, help="photos to time (default: 20)")
    parser.add_argument("--threads", type=positive, default=2, help="default: 2")
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")
    add_model(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    """Benchmark."""
    import torch

    from textsod.evaluation import speed
    from textsod.evaluation.clipseg import CLIPSeg

    photos = speed.megapixel_photos(options.photos, options.count)
    torch.set_num_threads(options.threads)
    pipeline = load_pipeline(options)
    peer = CLIPSeg(pipeline.device)
    times = speed.warm_times(pipeline, peer, photos)
    flags = ["--checkpoint", options.checkpoint, "--precision", pipeline.precision]
    times["Cold command"] = speed.cold_time(
        photos[0], [*flags, "--device", str(pipeline.device)], options.threads
    )
    setting = {
        "cpu": torch.cpu.get_capabilities().get("cpu_name", "unknown"),
        "threads": options.threads,
        "device": str(pipeline.device),
        "precision": pipeline.precision,
        "photos": len(photos),
        "clipseg_weights": "real" if peer.real else "random",
    }
    ratios = {name: seconds / times[speed.PEER] for name, seconds in times.items()}
    if options.json:
        print(json.dumps({"format": 1, **setting, "seconds": times, "ratios": ratios}))
        return
    print(", ".join(f"{key}: {value}" for key, value in setting.items()))
    for name, seconds in times.items():
        print(f"{name:<28}{1000 * seconds:>7.0f} ms{ratios[name]:>7.2f} of CLIPSeg's")
