"""`textsod bench`: speed and memory, as ratios in one run."""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median
from typing import Any

from textsod.commands.options import Commands, add_command, add_model, load_pipeline, positive

RATIOS = [
    ("Warm call", "CLIPSeg"),
    ("Warm call", "CLIPSeg, compiled as ours is"),
    ("Warm call", "DETR + SAM 2.1"),
    ("Warm call, new phrase", "CLIPSeg"),
    ("Warm call, no text", "IS-Net"),
    ("Warm call, ten labels", "Warm call"),
    ("Warm call, one label and nine absent", "Warm call"),
    ("Next prompt", "Warm call"),
    ("Cold command", "Cold CLIPSeg script"),
    ("Cold command, new phrase", "Cold CLIPSeg script"),
    ("A folder, per photo", "Warm call"),
    ("Cut-out of 24 MP", "Decoding 24 MP"),
    ("Server", "Python, JPEG to PNG"),
    ("Demo", "Python, JPEG to the demo's pictures"),
    ("ComfyUI node", "Python, tensor to cut-out"),
]


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "bench", "Time the model against CLIPSeg on this machine.")
    add = parser.add_argument
    add("photos", type=Path, help="a folder; each photo is scaled to a megapixel")
    add("--count", type=positive, default=20, help="photos to time (default: 20)")
    add("--threads", type=positive, default=2, help="default: 2")
    add("--compiled", action="store_true", help="also time CLIPSeg in our runtime and precision")
    add("--detector", action="store_true", help="also time DETR with SAM 2.1")
    add("--isnet", type=Path, metavar="ONNX", help="also time this IS-Net, in onnxruntime")
    add("--cold", action="store_true", help="also time whole processes")
    add("--folder", type=positive, metavar="N", help="also time N files, with memory (Linux)")
    add("--large", action="store_true", help="also time 24 megapixels, with memory (Linux)")
    add("--interfaces", action="store_true", help="also time the server, demo and ComfyUI node")
    add("--load", type=positive, metavar="N", help="also send the server N requests (Linux)")
    add("--json", action="store_true", help="print JSON, not a table")
    add_model(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    """Benchmark."""
    with tempfile.TemporaryDirectory() as folder:
        setting, times, amounts = _measure(options, Path(folder))
    medians = {title: median(column) for title, column in times.items()}
    ratios = {f"{a} / {b}": medians[a] / medians[b] for a, b in RATIOS if {a, b} <= set(medians)}
    if options.json:
        figures = {"seconds": medians, "ratios": ratios, "amounts": amounts}
        print(json.dumps({"format": 1, **setting, **figures}))
        return
    print(", ".join(f"{key}: {value}" for key, value in setting.items()))
    for title, column in times.items():
        print(f"{title:<52}{1000 * medians[title]:>7.0f} ms, mean {1000 * fmean(column):.0f}")
    for title, ratio in ratios.items():
        print(f"{title:<52}{ratio:>7.2f}")
    for title, size in amounts.items():
        print(f"{title:<52}{size:>7.0f}")


def _measure(
    options: argparse.Namespace, folder: Path
) -> tuple[dict[str, Any], dict[str, list[float]], dict[str, float]]:
    import torch

    from textsod.evaluation import interfaces, peers, speed
    from textsod.evaluation.processes import Processes

    torch.set_num_threads(options.threads)
    pipeline, amounts = load_pipeline(options), dict[str, float]()
    cases, clipseg = (
        speed.subjects(pipeline, options.photos, options.count),
        peers.CLIPSeg(pipeline.device),
    )
    others: dict[str, Callable[[Any], object]] = {"CLIPSeg": clipseg}
    if options.compiled:
        others["CLIPSeg, compiled as ours is"] = clipseg.compiled(pipeline.precision)
    if options.detector:
        others["DETR + SAM 2.1"] = peers.DetectorAndSAM()
    if options.isnet:
        others["IS-Net"] = peers.ISNet(options.isnet)
    times = speed.warm_times(pipeline, others, cases)

    model = {
        "checkpoint": options.checkpoint,
        "precision": pipeline.precision,
        "device": str(pipeline.device),
    }
    processes = Processes(
        folder, [f"--{key}={value}" for key, value in model.items()], options.threads
    )
    if options.cold:
        times |= processes.cold(cases[0], clipseg)
    if options.folder:
        each, amounts = processes.folder_of(cases, max(options.folder, 2))
        times["A folder, per photo"] = [each]
        amounts["Peak MB for one photo"] = processes.peak(folder / "0.jpg", cases[0].name)
    if options.large:
        files = [(folder / f"large{n}.jpg", case.name) for n, case in enumerate(cases[:7])]
        for (path, _), case in zip(files, cases, strict=False):
            speed.grainy(speed.scaled(case.photo, 24)).save(path, quality=92)
        times |= speed.large_times(pipeline, files)
        amounts["Peak MB for 24 MP"] = processes.peak(*files[0])
    if options.interfaces:
        times |= interfaces.interface_times(pipeline, cases, processes.flags, options.checkpoint)
    if options.load:
        amounts |= interfaces.load_test(pipeline, cases, processes.flags, options.load)
    setting = {
        "cpu": torch.cpu.get_capabilities().get("cpu_name", "unknown"),
        "threads": options.threads,
        **model,
        "photos": len(cases),
        "clipseg_weights": "real" if clipseg.real else "random",
    }
    return setting, times, amounts
