"""Write the paper's tables and figures of laws with `scaling table` and `scaling figure`."""

import subprocess
import sys

TAILS = ["--metric", "TNR@99.9%TPR", "--metric", "TPR@99.9%TNR"]
STUDIES = [
    "towns", "forecast-arxiv-linear", "covertype",
    "--name", "Towns, n-grams", "--name", "arXiv, n-grams", "--name", "Covertype, MLP",
]  # fmt: skip
FIGURES = {
    "laws": ["law", *STUDIES, "--metric", "AUC", *TAILS, "--view", "logit"],
    "backtests": ["predicted-against-observed", *STUDIES, "--metric", "AUC", *TAILS],
    "backtest-curves": ["backtest-curve", *STUDIES, *TAILS],
}


def write_paper_inputs(results_directory):
    """Run the commands in `results_directory`, and write their output to its `paper/`."""

    def run_command(*arguments):
        command = [sys.executable, "-m", "scaling", *arguments]
        return subprocess.check_output(command, cwd=results_directory)

    output_directory = results_directory / "paper"
    output_directory.mkdir(exist_ok=True)
    table = run_command("table", *STUDIES, "--metric", "AUC", *TAILS, "--format", "csv")
    (output_directory / "laws.csv").write_bytes(table)
    for name, arguments in FIGURES.items():
        run_command("figure", *arguments, "--size", "page", "--out", f"paper/{name}.svg")
