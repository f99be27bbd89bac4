"""No command removes or replaces what it cannot show that it wrote."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pointops import models
from pointops.io import atomic, encode_png
from pointops.models.base import outputs
from tests.examples import exit_of

DECOMPOSE = "decompose rgb.png --out out"
RELIGHT = "relight rgb.png --depth depth.png --direction 1,1,-1 --out out/lit.png"
EVALUATE = "evaluate --dataset folder --data labelled --out out"
RENDER = "render --count 3 --width 32 --height 32 --out out"
TRAIN = (
    "train --out out dataset=folder data=labelled/test cache=cache points=50 batch_size=2 "
    "shading_steps=1 albedo_steps=0 device=cpu"
)
# Each command, and the files that it writes.
WRITTEN = {
    DECOMPOSE: ["albedo.png", "overview.png", "result.json"],
    RELIGHT: ["lit.png"],
    "normals scan.ply --out out/normals.ply": ["normals.ply"],
    EVALUATE: ["scores.json", "contact_sheet.png"],
    RENDER: ["overview.png", "000001/image.npy"],
    TRAIN: ["recipe.json", "resume.pt", "initial.safetensors", "best.safetensors"],
}
each_command = pytest.mark.parametrize("command", WRITTEN, ids=lambda line: line.split()[0])


@pytest.fixture(autouse=True)
def inputs(files, monkeypatch):
    pytest.importorskip("accelerate"), pytest.importorskip("open3d")
    monkeypatch.setattr(outputs, "_PATIENCE", 0)
    for frame in ("labelled/test/0", "labelled/test/1"):
        os.makedirs(frame)
        for part in ("image", "albedo", "shading", "depth"):
            os.link("depth.png" if part == "depth" else "rgb.png", f"{frame}/{part}.png")


def contents(folder="out"):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def put(name, content=b'{"mine": 1}'):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)


@each_command
def test_a_users_file_of_the_same_name_stays(command):
    flags = {DECOMPOSE: ["", "--overwrite"], TRAIN: ["", "--overwrite", "--resume"]}
    for name in WRITTEN[command]:
        put(f"out/{name}")
        before = contents()
        for flag in flags.get(command, [""]):
            assert "choose another --out" in exit_of(f"{command} {flag}")
            assert contents() == before
        os.remove(f"out/{name}")


@pytest.mark.parametrize("command", [DECOMPOSE, EVALUATE], ids=["decompose", "evaluate"])
def test_a_result_that_the_user_has_edited_stays(command):
    assert exit_of(command) == exit_of(command) == 0
    put(f"out/{WRITTEN[command][1]}", b"painted over")
    before = contents()
    assert "has changed since" in exit_of(command) and contents() == before


def test_training_leaves_other_curves_and_replaces_its_own():
    mine = [
        "out/tensorboard/first/events",
        "out/tensorboard/events.out.tfevents.1.host",
        "out/.lock",
    ]
    mine.append("out/.notes.0123abcd.partial")
    for name in mine:
        put(name)
    assert exit_of(TRAIN) == exit_of(f"{TRAIN} --overwrite") == 0
    assert all(Path(name).read_bytes() == b'{"mine": 1}' for name in mine)
    assert len(list(Path("out/tensorboard").glob("*.pointops"))) == 1


@pytest.mark.parametrize("command", [DECOMPOSE, RELIGHT], ids=["decompose", "relight"])
def test_a_slow_command_leaves_what_a_quick_one_wrote_meanwhile(command, files, monkeypatch):
    put("other.png", encode_png(files[0][::-1]))
    quick, decompose = {}, models.decompose

    def overtaken(*arguments, **options):
        monkeypatch.setattr(models, "decompose", decompose)
        assert exit_of(command.replace("rgb.png", "other.png")) == 0
        quick.update(contents())
        return decompose(*arguments, **options)

    monkeypatch.setattr(models, "decompose", overtaken)
    assert "choose another --out" in exit_of(command)
    assert quick and contents() == quick


@each_command
def test_a_command_that_is_writing_keeps_another_out(command, monkeypatch):
    write, refusals = atomic.write_durably, []

    def write_while_another_tries(path, content):
        monkeypatch.setattr(atomic, "write_durably", write)
        write(path, content)
        refusals.append(exit_of(command))

    monkeypatch.setattr(atomic, "write_durably", write_while_another_tries)
    assert exit_of(command) == 0
    assert "another command is writing" in refusals[0]


KILLED_AT_A_SYNC = """
import itertools, os, signal, sys
from pointops.models.cli import main
syncs, last = itertools.count(1), int(sys.argv[1])
os.fsync = lambda _: next(syncs) == last and os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[2].split())
"""


@pytest.mark.parametrize(
    ("command", "sync"),
    [(DECOMPOSE, 2), (DECOMPOSE, 5), (RELIGHT, 1), (EVALUATE, 4), (RENDER, 3), (TRAIN, 7)],
    ids=lambda value: str(value).split()[0],
)
def test_a_rerun_clears_what_a_kill_left(command, sync):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_AT_A_SYNC, str(sync), command], env=environment
    )
    assert killed.returncode == -9 and list(Path().rglob("*.partial"))
    assert exit_of(command) == 0
    assert not [*Path().rglob("*.partial"), *Path().rglob("*lock")]
    assert all(Path("out", name).is_file() for name in WRITTEN[command])


def test_a_record_cannot_point_at_other_files():
    assert exit_of(DECOMPOSE) == 0
    record = json.loads(Path("out/result.json").read_text())
    record["written"] |= {"../depth.png": None, "notes.txt": None}
    put("out/result.json", json.dumps(record | {"sha256": []}).encode()), put("out/notes.txt")
    assert exit_of(f"{DECOMPOSE} --overwrite") == 0
    assert Path("depth.png").exists() and Path("out/notes.txt").exists()
    put("out/result.json", json.dumps(record | {"format_version": 3}).encode())
    assert "newer pointops" in exit_of(DECOMPOSE)


def test_results_of_format_1_are_skipped_replaced_and_removed(files, capsys):
    put("photos/rgb.png", Path("rgb.png").read_bytes())
    command = "decompose photos --out out"
    assert exit_of(f"{command} --format npy") == exit_of(command) == 0
    record = json.loads(Path("out/rgb/result.json").read_text())
    old = {key: record[key] for key in ("input", "sha256", "settings", "files", "finished")}
    old = json.dumps(old | {"older_files": ["albedo.npy", "shading.npy"]}).encode()
    put("out/rgb/result.json", old), capsys.readouterr()
    assert exit_of(command) == 0 and "1 already there" in capsys.readouterr().out
    assert exit_of(f"{command} --format npy") == 0
    put("out/rgb/result.json", old), put("photos/rgb.png", encode_png(np.flip(files[0])))
    assert exit_of(f"{command} --overwrite") == 0 and not list(Path("out/rgb").glob("*.npy"))


def test_scores_of_format_1_are_replaced():
    assert exit_of(EVALUATE) == 0
    os.remove("out/.pointops-scores.json")
    assert exit_of(EVALUATE) == 0


def test_our_own_faults_keep_their_traceback(monkeypatch):
    monkeypatch.setattr(models, "decompose", lambda **_: np.ones(2) + np.ones(3))
    with pytest.raises(ValueError, match="broadcast"):
        exit_of(DECOMPOSE)
