"""`pgm-hlc inspect`: say what a table holds, and propose its codebook."""

import shlex
from argparse import Namespace

from ...tables.inspection import inspect_cells
from ..data import choose, open_source
from ..outputs import check_output


def run(args: Namespace) -> None:
    check_output("--out", args.out, inputs=[args.data, args.codebook])
    cells, codebook, _ = open_source(args)
    inspection = inspect_cells(cells, choose(cells, codebook, args).codebook)
    if args.out:
        inspection.save(args.out)
    print(inspection)
    if args.out:
        fit = shlex.join(["pgm-hlc", "fit", args.data, "--codebook", str(args.out), "--classes", "1..6"])
        print(f"\nWrote the codebook to {args.out}. Check its guesses, and then run:\n  {fit}")
