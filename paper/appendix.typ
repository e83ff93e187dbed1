#import "results.typ": *

#pagebreak()
#set figure(placement: none)
#counter(heading).update(0)
#set heading(numbering: "A", supplement: [Appendix])

= Forecasts in full

#show-table(tuning-tails, [Simulated tails, on the families that the prior was learnt from. Columns are as in @known-tails.])

#show-table(corpus-by-metric, [The wide benchmark by metric.]) <by-metric>

#show-table(tables-by-model, [The same protocol on eleven larger tables, mostly from the UCI repository and OpenML.]) <eleven-tables>

#show-table(
  public-curves.filter(row => not row.Data.starts-with("Grid ") and "time" not in lower(row.Measure)),
  [Forecasts of public learning curves, and of grids in size and class ratio. M1 and M4 are the estimators of @rnsl, whose curves are of image classification (IC), translation (NMT), language modelling (LM) and BIG-bench (BB).],
  columns: (8em, 9em, 8em, 1fr, 5.2em, 5em),
) <public>

= The class ratio in full

#show-table(survey.rules, [Each rule's absolute error in the positive share, and its regret in the metric's logit. Differences are paired, with intervals over sources. The last column reads the regret from a spline through the means, in place of the parabola.]) <rules>

#show-table(survey.families, [The damping by model, and the gain in logit from following one $gamma$. A reweighted control has balanced class weights. Intervals are over sources.]) <families>

#show-table(theory.rules, [Fine grids of nine shares at three sizes, out to 99.9% TPR and TNR. Each rule's entry is its mean absolute error in the share, then its mean regret. The nominal and damped rules have one constant each, from the other real studies.]) <fine-grids>

#show-table(theory.collapse, [The RMS residual of all cells about one curve, in logit, against three measures of size. The harmonic size is the effective size at $lambda = 1$.])

= Replications <replications>

Five of Jordan's six claims @jordan come from BERT-type models on private text. We test the six on the
sources of @tail-laws and on the cats and dogs of Krizhevsky's CIFAR-10. Each verdict follows from
explicit criteria, which the repository lists. Intervals are over seeds, and paired. Our models are far
smaller than Jordan's, BERT's class-ratio study trained for one epoch, and labels were flipped at
random, whereas real errors concentrate on hard examples.

#for name in ("C1", "C2", "C3", "C4", "C5", "C6") { show-verdict(name) }

#show-table(findings.studies, [The studies, and the release that trained each. The last five are the fine grids.]) <studies>

#let show-evidence(name, table-caption, chart-caption) = {
  show-table(claims.at(name).table, [#name. #table-caption])
  show-claim-chart(name, [#name. #chart-caption])
}

#show-evidence("C1", [The ResNet's metrics, with dogs as the positives.], [The ResNet's curves by size.])
#show-evidence("C2", [Balanced accuracy, and its change from the balanced set.], [BERT on arXiv, by class ratio.])
#show-evidence("C3", [The gain of the set that is heavy in the class whose rate is fixed.], [The MLP on Covertype: each imbalanced set minus the balanced one.])
#show-table(claims.C4.table, [C4. Mean absolute errors of the recorded forecasts, in logit, with intervals over class ratios.])
#show-evidence("C5", [Clean and noisy training.], [BERT on arXiv: clean, noisy and relabelled.])
#show-evidence("C6", [Gains over the noisy arm, for the same number of true labels.], [Hashed n-grams on arXiv: each strategy's curve minus the noisy one.])
