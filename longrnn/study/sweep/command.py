"""longrnn-sweep: run the study's experiments over a grid of settings, with Hydra.

  longrnn-sweep -m experiment=stateful_long data.T=148,1443 train.cut=37,74
  longrnn-sweep -m sweep=cut hydra/launcher=joblib
  longrnn-sweep -m sweep=own_data data.file=river.csv data.target=flow
  longrnn-sweep -m hydra/sweeper=optuna 'train.rate=tag(log,interval(1e-3,1e-1))'

  experiment=NAME       an experiment of params.yaml, such as stateless_short or numpy_rnn
  sweep=NAME            a named sweep of conf/sweep, such as tutorial or cut
  recipe=tuned          the tuned optimizer settings
  engine=fused|keras
  data.*, model.*, train.*, rnn.*
                        any setting of params.yaml: a value, a list a,b,c or range(5)
  tune.key=KEY          choose among the values of KEY on validation data, for each arm
  compare.key=KEY       compare each value of KEY with the first, paired by seed, for each arm
  compare.best=true     name the best settings, and those that cannot be told from them
  save=true             keep each job's curves, weights and predictions; a single job does anyway
  plot=false            do not draw results.png
  hydra/launcher=NAME   joblib for all cores, slurm for a cluster
  hydra/sweeper=optuna  minimize the validation MSE in hydra.sweeper.n_trials jobs
  hydra.sweep.dir=DIR   where results.csv and results.png go; by default under multirun/

Repeating a command resumes it. `--cfg job` prints the first job's settings, and `--hydra-help`
lists Hydra's own options.
"""

import gc
import os
import sys
from contextlib import closing
from pathlib import Path

from longrnn.errors import handle_cli_errors
from longrnn.study.sweep.renderer import Renderer

_CODE_ROOT = Path(__file__).parents[3]


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments or {"-h", "--help"} & set(arguments):
        print(__doc__, end="")
        return
    with handle_cli_errors():
        directory = Path.cwd()
        if (directory / "conf/sweep").is_dir() and (directory / "stages").is_dir():
            _restart_with_local_code(directory, arguments)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each job uses one core
        with closing(Renderer(preload="plot=false" not in arguments)) as renderer:
            gc.disable()  # the imports create little garbage
            from longrnn.study.sweep.app import run_app

            gc.freeze()  # nor need later collections, here or in a worker, scan their objects
            gc.enable()
            run_app(arguments, renderer)


def _restart_with_local_code(directory: Path, arguments: list[str]) -> None:
    """Restart the command from the study's own copy of the package, which its stages run."""
    package = directory / "longrnn"
    if (package / "__init__.py").is_file() and not package.samefile(_CODE_ROOT / "longrnn"):
        os.environ.pop("PYTHONSAFEPATH", None)  # `-m` must search the current directory first
        os.execv(sys.executable, [sys.executable, "-m", "longrnn.study.sweep.command", *arguments])


if __name__ == "__main__":
    main()
