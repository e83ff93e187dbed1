"""Write results/README.md, and the charts and `claims.json` in results/claims/."""

import json
from pathlib import Path

import jinja2
from claims import CLAIMS
from damping import analyze_survey
from tails import analyze_tail_laws
from theory import analyze_fine_grids

from scaling import charts

TEMPLATE_PATH = Path(__file__).with_name("findings.md.jinja")
RELEASES_FILE_NAME = "releases.json"
"""In results/: the release that trained each study."""


def describe_study(study, release):
    runs = study.features
    sizes = runs["n_pos"] + runs["n_neg"]
    size_range = dict.fromkeys(f"{size:,}" for size in (sizes.min(), sizes.max()))
    return {
        "Study": study.manifest.title,
        "Runs": f"{len(runs):,}",
        "Training rows": " to ".join(size_range),
        "Seeds": str(runs["seed"].nunique()),
        "Validation rows": " + ".join(f"{count:,}" for count in study.manifest.validation_counts),
        "Trained by": release,
    }


def write_findings(studies, results_directory):
    """Analyse `studies`, a dict by name, and write the findings under `results_directory`."""
    releases = json.loads((results_directory / RELEASES_FILE_NAME).read_text("utf-8"))
    fine_grids, figures = analyze_fine_grids(studies)
    survey, figures["damping"] = analyze_survey(results_directory / "survey")
    tails, laws = analyze_tail_laws(studies)
    laws.to_csv(results_directory / "tail-laws.csv", index=False, float_format="%.4g")
    claims = {}
    for name, evaluate_claim in CLAIMS.items():
        verdict, figures[name] = evaluate_claim(studies)
        claims[name] = verdict.to_dict()
    for name, figure in figures.items():
        charts.save(figure, results_directory / "claims" / f"{name}.svg")
    findings = {
        "studies": [describe_study(study, releases[name]) for name, study in studies.items()],
        "claims": claims,
        "tails": tails,
        "theory": fine_grids,
        "survey": survey | {"release": releases["survey"]},
    }
    content = json.dumps(findings, indent=1, ensure_ascii=False)
    (results_directory / "claims" / "claims.json").write_text(content, "utf-8")
    template = jinja2.Template(
        TEMPLATE_PATH.read_text("utf-8"),
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    (results_directory / "README.md").write_text(template.render(findings), "utf-8")
