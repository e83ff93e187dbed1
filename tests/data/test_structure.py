"""Tables on which a random split is misleading, and tables on which it is right."""

import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score

from scaling.data.dependence import AmbiguousSplitError
from scaling.data.splits import split_dataset
from tests.data.test_dataset import load_table

ROW_COUNT = 2_400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def measure_auc(table, **settings):
    """Return the validation AUC of a model that memorizes, under the chosen split."""
    dataset = load_table(table.reset_index(drop=True), **settings)
    split = split_dataset(dataset)
    inputs = dataset.table.apply(lambda column: pd.factorize(column, sort=True)[0]).to_numpy()
    aucs = []
    for seed in range(split.fold_count):
        training, validation = split.get_training_indices(seed), split.get_validation_indices(seed)
        forest = ExtraTreesClassifier(8, random_state=0)
        forest.fit(inputs[training], dataset.labels[training])
        scores = forest.predict_proba(inputs[validation])[:, 1]
        aucs.append(roc_auc_score(dataset.labels[validation], scores))
    return np.mean(aucs)


def get_question(table, **settings):
    with pytest.raises(AmbiguousSplitError) as caught:
        load_table(table.reset_index(drop=True), **settings)
    error = caught.value
    assert error.gap.difference > 0.05
    for text in (*error.options, f"{error.gap.split_auc:.2f}", f"{error.gap.random_auc:.2f}"):
        assert text in str(error)
    return error


def make_noise(rng, row_count=ROW_COUNT, column_count=5):
    table = pd.DataFrame(rng.normal(size=(row_count, column_count)).round(4)).add_prefix("x")
    return table.assign(label=rng.integers(2, size=row_count))


def to_dates(days):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")


def make_copies(rng):
    return pd.concat([make_noise(rng, ROW_COUNT // 4)] * 4)


def make_timestamped_copies(rng):
    return make_copies(rng).assign(seen=to_dates(rng.uniform(0, 300, ROW_COUNT)))


def make_copies_with_two_new_columns(rng):
    return make_copies(rng).assign(a=rng.normal(size=ROW_COUNT), b=rng.normal(size=ROW_COUNT))


def make_copies_with_blank_cells(rng):
    table = pd.concat([make_noise(rng, ROW_COUNT // 4, 8)] * 4, ignore_index=True)
    return table.mask((rng.random(table.shape) < 0.2) & (table.columns != "label"))


def make_rounded_noisy_copies(rng):
    table = pd.concat([make_noise(rng, 1_000, 8)] * 8)
    table.iloc[:, :8] += rng.normal(scale=0.05, size=(8_000, 8))
    return table.round(2)


def make_duplicated_positives(rng):
    table = make_noise(rng).assign(label=np.arange(ROW_COUNT) < 150)
    return pd.concat([table, *[table[:150]] * 12])


def make_entities(rng, name="patient_id", entity_count=400):
    entities = make_noise(rng, entity_count).rename_axis(name).reset_index()
    table = pd.concat([entities] * (ROW_COUNT // entity_count), ignore_index=True)
    table.iloc[:, 1:6] += rng.normal(scale=0.25, size=(ROW_COUNT, 5))
    return table


def make_anonymous_visits(rng):
    people = pd.DataFrame(rng.integers(60, size=(400, 4))).add_prefix("static")
    people["label"] = rng.integers(2, size=400)
    visits = pd.concat([people] * 6, ignore_index=True)
    return visits.join(make_noise(rng, column_count=2).drop(columns="label"))


def make_drift(rng, encode_dates=lambda dates: dates):
    days = rng.integers(600, size=ROW_COUNT)
    rates = np.array([0.1, 0.9, 0.1, 0.9, 0.5])[np.minimum(days // 100, 4)]
    labels = rng.random(ROW_COUNT) < rates
    return make_noise(rng).assign(label=labels, createdAt=encode_dates(to_dates(days)))


def make_saved_index(rng, name=""):
    table = make_noise(rng, 5 * ROW_COUNT).sort_values("label").reset_index(drop=True)
    return table.sample(ROW_COUNT // 3, random_state=0).reset_index(names=name)


def make_saved_pandas_index(rng):
    return make_saved_index(rng, "Unnamed: 0")


def make_label_copy(rng):
    table = make_noise(rng)
    return table.assign(refunded=table["label"] ^ (np.arange(ROW_COUNT) == 0))


def make_label_copy_as_amount(rng):
    table = make_label_copy(rng)
    return table.assign(refunded=table["refunded"] * rng.uniform(1, 9, ROW_COUNT))


def make_windows(rng):
    noise = np.lib.stride_tricks.sliding_window_view(rng.normal(size=(4_000 + 39, 6)), 40, axis=0)
    table = pd.DataFrame(noise.mean(axis=2)).add_prefix("x")
    return table.assign(label=rng.integers(2, size=100).repeat(40))


def make_signal(rng):
    """Return a table of noise, and a predictor of its label with an AUC of 0.88."""
    table = make_noise(rng)
    return table, rng.normal(size=ROW_COUNT) + 1.66 * table["label"]


@pytest.mark.parametrize(
    "make_table",
    [
        make_copies,
        make_timestamped_copies,
        make_copies_with_two_new_columns,
        make_copies_with_blank_cells,
        make_rounded_noisy_copies,
        make_duplicated_positives,
        make_entities,
        make_anonymous_visits,
        make_drift,
        make_saved_index,
        make_saved_pandas_index,
        make_label_copy,
        make_label_copy_as_amount,
    ],
)
def test_table_without_signal_scores_at_chance(make_table, rng):
    assert measure_auc(make_table(rng)) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("make_table", [make_copies, make_entities, make_drift, make_windows])
def test_random_split_is_used_on_request_and_leaks(make_table, rng):
    assert measure_auc(make_table(rng), split="random") > 0.6


def test_id_that_determines_the_label_is_the_group_even_if_dropped(rng):
    patients = np.arange(1_600) // 20
    labels = rng.integers(2, size=80)[patients]
    table = make_noise(rng, 1_600).assign(patient_id=patients, label=labels)
    for settings in ({}, {"drop": ["patient_id"], "group": "patient_id"}):
        assert load_table(table, **settings).group == "patient_id"
        assert measure_auc(table, **settings) == pytest.approx(0.5, abs=0.06)
    assert load_table(table, drop=["patient_id"]).group == "patient_id"


@pytest.mark.parametrize(
    ("name", "template"),
    [("schoolid", None), ("SUBJID", "S{}"), ("patient_name", "Ann B. {}"), ("email", "u{}@a.org")],
)
def test_repeated_entities_are_grouped_under_any_name(name, template, rng):
    table = make_entities(rng, name, entity_count=200)
    if template:
        table[name] = table[name].map(template.format)
    dataset = load_table(table)
    assert (dataset.group, name in dataset.columns) == (name, False)
    assert len(set(dataset.cluster_ids)) == 200
    assert name in dataset.split_notes[-1]


def test_coarser_of_two_nested_groups_is_chosen(rng):
    table = make_entities(rng, "household", entity_count=200)
    table["person"] = table["household"] + 200 * rng.integers(3, size=ROW_COUNT)
    assert load_table(table).group == "household"


def test_entities_with_mixed_labels_and_individual_patterns_are_detected(rng):
    subjects = rng.integers(30, size=ROW_COUNT)
    table = make_noise(rng).assign(who=[f"s{subject}" for subject in subjects])
    offsets, effects = 3 * rng.normal(size=(2, 30, 5))
    table.iloc[:, :5] += offsets[subjects] + effects[subjects] * table[["label"]].to_numpy() / 2
    assert get_question(table).options == ("--group who", "--keep who")


def test_many_valued_predictor_is_a_question_and_each_option_answers_it(rng):
    codes = rng.integers(300, size=ROW_COUNT)
    labels = rng.random(ROW_COUNT) < expit(2 * rng.normal(size=300))[codes]
    table = make_noise(rng).assign(**{"zip code": codes, "label": labels})
    options = [shlex.split(option) for option in get_question(table).options]
    assert options == [["--group", "zip code"], ["--keep", "zip code"]]
    assert load_table(table, group="zip code").group == "zip code"
    kept = load_table(table, keep=["zip code"])
    assert (kept.group, "zip code" in kept.columns) == (None, True)


def test_id_suffix_only_breaks_a_tie(rng):
    sites = rng.integers(40, size=ROW_COUNT)
    table = make_noise(rng).assign(site_id=sites)
    assert load_table(table).group is None
    table["label"] = rng.random(ROW_COUNT) < expit(1.5 * rng.normal(size=40))[sites]
    assert get_question(table).options == ("--group site_id", "--keep site_id")
    assert "site" in load_table(table.rename(columns={"site_id": "site"})).columns


def test_overlapping_windows_are_a_question_and_split_by_order_scores_at_chance(rng):
    table = make_windows(rng)
    assert get_question(table).options == ("--split order", "--split random")
    assert measure_auc(table, split="order") == pytest.approx(0.5, abs=0.1)
    by_label = table.sort_values("label", kind="stable")
    assert measure_auc(by_label, split="order") == pytest.approx(0.5, abs=0.1)


def test_smote_is_refused(rng):
    table = make_noise(rng, column_count=8).assign(label=np.arange(ROW_COUNT) < 200)
    positives = table.iloc[:200, :8].to_numpy()
    distances = np.linalg.norm(positives[:, None] - positives, axis=2)
    starts = rng.integers(200, size=2_000)
    ends = np.argsort(distances)[starts, rng.integers(1, 6, 2_000)]
    steps = rng.random((2_000, 1)) * (positives[ends] - positives[starts])
    synthetic = pd.DataFrame(positives[starts] + steps).add_prefix("x").assign(label=True)
    oversampled = pd.concat([table, synthetic], ignore_index=True)
    question = get_question(oversampled)
    assert "oversampling" in str(question)
    assert question.gap.split_auc == pytest.approx(0.5, abs=0.1)
    assert load_table(oversampled, make_noise(rng, 100, 8)).in_validation_file.sum() == 100


@pytest.mark.parametrize(
    "encode_dates",
    [
        lambda dates: dates.strftime("%Y%m%d").astype(int),
        lambda dates: dates.strftime("%Y-%m"),
        lambda dates: (dates - pd.Timestamp("1899-12-30")).days,
        lambda dates: (dates - pd.Timestamp(0)).total_seconds().astype(int),
        lambda dates: dates.strftime("%Y-%m-%d").where(np.arange(ROW_COUNT) % 8 > 0),
    ],
    ids=["digits", "month", "serial", "unix", "partly empty"],
)
def test_drift_is_split_by_time_in_any_date_encoding(encode_dates, rng):
    dataset = load_table(make_drift(rng, encode_dates))
    assert (dataset.time, dataset.group) == ("createdAt", None)
    assert "createdAt" not in dataset.columns


def test_concept_drift_is_split_by_time_even_if_the_date_is_dropped(rng):
    days = rng.integers(500, size=ROW_COUNT)
    table = make_noise(rng).assign(date=to_dates(days))
    table["x0"] += 2 * table["label"] * (days < 400)
    table["joined"] = to_dates(rng.integers(-900, 0, ROW_COUNT))
    for settings in ({}, {"drop": ["date"]}):
        dataset = load_table(table, **settings)
        assert (dataset.time, "joined" in dataset.columns) == ("date", True)


def test_elapsed_time_with_label_regimes_is_a_question(rng):
    table = make_drift(rng, lambda dates: (dates - dates.min()).days / 7)
    assert get_question(table).options == ("--time createdAt", "--keep createdAt")


@pytest.mark.parametrize(("name", "offset"), [("last_login", 0), ("Geburtsdatum", -15_000)])
def test_date_that_predicts_the_label_is_a_question(name, offset, rng):
    table, predictor = make_signal(rng)
    table[name] = to_dates((offset + 30 * predictor).round())
    assert get_question(table).options == (f"--time {name}", f"--keep {name}")
    assert measure_auc(table, keep=[name]) > 0.8


def test_date_without_effect_is_an_ordinary_column(rng):
    dataset = load_table(make_noise(rng).assign(date=to_dates(np.arange(ROW_COUNT))))
    assert (dataset.time, "date" in dataset.columns, dataset.split_notes) == (None, True, ())


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("device", lambda values: "Model " + pd.qcut(values, 30, labels=False).astype(str)),
        ("class_rank", lambda values: values.rank().astype(int)),
        ("revenue", lambda values: (5e8 + 7e7 * values).astype(int)),
    ],
)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_predictor_that_resembles_an_identifier_is_an_input(name, encode, is_sorted, rng):
    table, predictor = make_signal(rng)
    table[name] = encode(predictor)
    table = table.sort_values(name) if is_sorted else table
    if is_sorted and name == "class_rank":  # It then equals a row number.
        assert get_question(table).options == ("--drop class_rank", "--keep class_rank")
        assert name not in load_table(table, drop=[name]).columns
        return
    dataset = load_table(table)
    assert (dataset.group, dataset.time, name in dataset.columns) == (None, None, True)


def test_partly_repeated_subject_line_is_an_input(rng):
    table = make_noise(rng)
    words = rng.integers(500, size=(ROW_COUNT, 4)) + 250 * table[["label"]].to_numpy()
    table["subject"] = [" ".join(f"w{word}" for word in row) for row in words]
    table.loc[:95, ["subject", "label"]] = table.loc[96:191, ["subject", "label"]].to_numpy()
    dataset = load_table(table)
    assert (dataset.group, "subject" in dataset.columns) == (None, True)


def test_values_that_recur_by_chance_are_split_at_random(rng):
    cells = rng.integers(12, size=(2, 3 * ROW_COUNT))
    rates = expit(1.5 * rng.normal(size=(12, 12)))[tuple(cells)]
    table = pd.DataFrame({"product": cells[0], "region": cells[1]}).map("v{}".format)
    table["label"] = rng.random(3 * ROW_COUNT) < rates
    assert measure_auc(table) == pytest.approx(roc_auc_score(table["label"], rates), abs=0.03)


@pytest.mark.parametrize("column_count", [3, 30])
def test_rows_of_zeros_are_half_of_training_and_validation(rng, column_count):
    table = make_noise(rng, column_count=column_count)
    table[::2] = 0
    split = split_dataset(load_table(table))
    for rows in (split.get_training_indices(0), split.get_validation_indices(0)):
        assert np.mean(rows % 2 == 0) == pytest.approx(0.5, abs=0.05)


def test_text_in_another_case_is_a_duplicate_but_a_short_reply_is_not(rng):
    words = rng.choice(list("abcdefghij"), (600, 8, 5))
    texts = [" ".join(map("".join, row)) for row in words]
    labels = rng.integers(2, size=600).tolist()
    table = pd.DataFrame({"text": [*texts, *(f"{text.upper()}!" for text in texts), *["ok"] * 15]})
    assert load_table(table.assign(label=[*labels, *labels, *[0] * 15])).duplicate_count == 600


def test_measurements_do_not_depend_on_row_or_column_order(rng):
    table = make_rounded_noisy_copies(rng).reset_index(drop=True)
    first, second = load_table(table), load_table(table.iloc[::-1, ::-1])
    assert first.split_notes == second.split_notes != ()
    clusters = [pd.factorize(ids)[0] for ids in (first.cluster_ids, second.cluster_ids[::-1])]
    np.testing.assert_array_equal(*clusters)
