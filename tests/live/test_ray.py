"""Runs the Ray example: a real local cluster must put every rank where the fleet's plan says."""

import json
import pathlib
import re
import subprocess
import sys

EXAMPLE = pathlib.Path(__file__).parents[2] / "tools/examples/ray"


def test_each_rank_lands_where_planned():
    command = ["blockfit", "place", "--fleet", EXAMPLE / "fleet.json", "--format", "json"]
    planned = {
        (f"{replica['model']}/{replica['replica']}", str(number)): (rank["node"], rank["gpu"])
        for replica in json.loads(subprocess.check_output(command))["replicas"]
        for number, rank in enumerate(replica["ranks"])
    }

    output = subprocess.check_output(
        [sys.executable, EXAMPLE / "place_on_ray.py"], text=True, timeout=240
    )

    lines = re.findall(r"^(\S+) rank (\d+): (\S+) (\S+) #(\d+), as planned$", output, re.MULTILINE)
    assert {line[:2]: line[2:4] for line in lines} == planned
    assert len({line[2:] for line in lines}) == len(lines), "two ranks share a GPU"
    assert len(set(planned.values())) == 4, "the fleet should reach every Ray node"
