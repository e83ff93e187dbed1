import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

import scaling
from scaling.cli.main import app
from scaling.core.errors import ParameterError
from scaling.laws import TooFewSizesError
from scaling.tables import build_law_table, format_law_table

SIZES = 100 * 2 ** np.arange(7)
SYNTAX = r"=[a]*_b_ & 5% #1 {x} $y$ ~^ \input <i> | `c` -- é"


def fit_errors(errors, sizes=SIZES):
    return scaling.fit(pd.DataFrame({"n": sizes, "error": errors}), "error")


def invoke_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def table():
    laws = {
        SYNTAX: fit_errors(0.1 + 2 * SIZES**-0.5),
        "short": fit_errors([0.30, 0.27, 0.25], SIZES[:3]),
    }
    return build_law_table(laws)


def test_table_recovers_a_known_law_and_the_constant_baselines_error(table):
    row = table.iloc[0]
    assert (row["exponent"], row["asymptote"]) == pytest.approx((0.5, 0.1), abs=0.005)
    assert row["exponent_low"] <= row["exponent"] <= row["exponent_high"]
    assert row["size_factor"] == 8
    assert row["error_constant"] == pytest.approx(2 * 800**-0.5 - 2 * 6_400**-0.5)
    assert row["error_law"] < 0.1 * row["error_constant"]
    assert row["error_pow3"] < 0.1 * row["error_constant"]
    assert pd.isna(row["weight_pos"])


def test_short_series_is_marked_unidentified_and_has_no_backtest(table):
    assert table["exponent_identified"].tolist() == [True, False]
    assert table.iloc[1][["size_factor", "error_law"]].isna().all()
    identified_line, unidentified_line = format_law_table(table, "markdown").splitlines()[2:4]
    assert (identified_line.count("†"), unidentified_line.count("†")) == (0, 2)


def test_markdown_keeps_names_as_text(table):
    tokens = MarkdownIt().enable("table").parse(format_law_table(table, "markdown"))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert [SYNTAX] in [[child.content for child in children] for children in cells]


def test_csv_escapes_formulas_and_keeps_every_digit(table):
    text = format_law_table(table, "csv")
    parsed = pd.read_csv(io.StringIO(text))
    assert parsed["study"][0] == f"'{SYNTAX}"
    assert parsed["exponent"].tolist() == pytest.approx(table["exponent"].tolist(), rel=1e-12)


def test_latex_escapes_every_special_character(table):
    expected = (
        r"=[a]*\_b\_ \& 5\% \#1 \{x\} \$y\$ \textasciitilde{}\textasciicircum{} "
        r"\textbackslash{}input \textless{}i\textgreater{} \textbar{}"
    )
    assert expected in format_law_table(table, "latex")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_two_study_table_and_figure_compile_in_two_columns(grid, tmp_path):
    other_directory = shutil.copytree(grid.directory, tmp_path / "other")
    studies = grid.directory, other_directory, "--name", SYNTAX, "--name", "Other"
    latex = invoke_command("table", *studies, "--format", "latex")
    invoke_command("figure", "law", *studies, "--metric", "AUC", "--out", tmp_path / "law.pdf")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
        f"\n{latex}"
        r"\noindent\includegraphics[width=\linewidth]{law}\end{document}",
        "utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert process.returncode == 0, process.stdout
    assert "Overfull" not in process.stdout


def test_command_prints_the_studys_own_values(grid):
    output = invoke_command("table", grid.directory, "--metric", "auc", "--format", "csv")
    (row,) = pd.read_csv(io.StringIO(output)).to_dict("records")
    assert row["weight_pos"] == pytest.approx(grid.law("AUC").power_law.weight_pos.value)
    assert row["error_law"] == pytest.approx(grid.findings.forecast.backtests["AUC"].absolute_error)


def test_arm_without_a_law_is_named(grid):
    with pytest.raises(TooFewSizesError, match="'better'"):
        build_law_table(grid, "AUC", arms=["baseline", "better"])


@pytest.mark.parametrize(
    ("arguments", "offending_value"),
    [
        (["table", "--arm", "absent"], "absent"),
        (["table", "--name", "a", "--name", "b"], "--name"),
        (["figure", "heat-maps", "--view", "logit", "--out", "x.pdf"], "--view"),
        (["figure", "heat-maps", "--arm", "a", "--arm", "b", "--out", "x.pdf"], "--arm"),
    ],
)
def test_invalid_option_raises(grid, arguments, offending_value):
    with pytest.raises(ParameterError, match=offending_value):
        invoke_command(*arguments, grid.directory)
