"""Coverage-guided fuzzing of reidrt's own parsers, with atheris. From the repository's root:

    pip install atheris && python -m benchmarks.fuzz [PARSER...] [--seconds 600]

A finding is an error that is not reidrt's own, a crash, 10 s on one input, or 1 GB.
Its input is saved in the working folder.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["reidrt", "pickletools", "zipfile"]):
    from tests.support.parsers import PARSERS, accepts

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("names", nargs="*", metavar="PARSER", help=f"by default all: {', '.join(PARSERS)}")
parser.add_argument("--seconds", type=int, default=600, help="for each")
options = parser.parse_args()

if len(options.names) != 1:  # atheris serves one target a process.
    command = [sys.executable, "-m", "benchmarks.fuzz", f"--seconds={options.seconds}"]
    sys.exit(max(abs(subprocess.run([*command, name]).returncode) for name in options.names or PARSERS))

(name,) = options.names
with tempfile.TemporaryDirectory() as corpus:
    for number, sample in enumerate(PARSERS[name][1]):
        Path(corpus, str(number)).write_bytes(sample)
    limits = [
        f"-max_total_time={options.seconds}",
        "-timeout=10",
        "-rss_limit_mb=1024",
        "-verbosity=0",
        "-print_final_stats=1",
    ]
    atheris.Setup([sys.argv[0], corpus, *limits], lambda content: accepts(name, content))
    atheris.Fuzz()
