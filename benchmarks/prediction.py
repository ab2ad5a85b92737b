"""The speed of the nested cross-validation, and its behaviour without any signal.

python -m benchmarks.prediction speed
python -m benchmarks.prediction null --simulations 60
"""

import argparse
import time

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import threadpool_limits

from gliomorph.core.arrays import Array, create_rng
from gliomorph.settings import Settings, parse_settings
from gliomorph.statistics.prediction import solvers, training
from gliomorph.statistics.prediction.dataset import PredictionDataset
from gliomorph.statistics.prediction.development import (
    build_dataset,
    cross_validate_models,
    develop_predictors,
)
from gliomorph.statistics.prediction.evaluation import build_performance_rows
from gliomorph.statistics.prediction.labels import VOLUME_TERMS, ModelName
from gliomorph.statistics.prediction.predictors import PredictorTable
from gliomorph.statistics.prediction.targets import label_patients

TARGETS = {"binary": {"column": "status", "positive": 1}, "survival": {"column": "survival"}}


def create_table(
    patient_count: int, feature_count: int, effect: float, seed: int
) -> PredictorTable:
    """Return patients whose outcomes depend by `effect` per SD on age and on five features."""
    rng, features = np.random.default_rng(seed), [f"x{index}" for index in range(feature_count)]
    columns = ["age", *VOLUME_TERMS, *features]
    table = pd.DataFrame(rng.normal(size=(patient_count, len(columns))), columns=columns)
    risk = effect * table[["age", *features[:5]]].sum(axis=1)
    death, censoring = rng.exponential([[400], [1200]], (2, patient_count))
    death /= np.exp(risk)
    identifiers = [f"p{index}" for index in range(patient_count)]
    table = table.assign(
        subject=identifiers,
        patient=identifiers,
        site=rng.choice(list("ABCD"), patient_count),
        left_out=None,
        clinical_status=(risk + rng.logistic(size=patient_count) > 0).astype(int),
        survival_days=np.minimum(death, censoring),
        event=(death <= censoring).astype(int),
    )
    return PredictorTable(table, {"table": features})


def create_settings(kind: str, repeat_count: int, seed: int = 0) -> Settings:
    prediction = {"targets": {kind: TARGETS[kind]}, "repeats": repeat_count}
    return parse_settings({"seed": seed, "prediction": prediction})


def create_dataset(table: PredictorTable, settings: Settings) -> PredictionDataset:
    [(name, target)] = settings.prediction.resolved_targets.items()
    patients = label_patients(name, target, table.patients)
    return build_dataset(patients, target, table.terms_by_group["table"], settings)


def predict_by_grid_search(dataset: PredictionDataset, model: ModelName, folds: Array) -> Array:
    """Return held-out log odds from GridSearchCV, with the same folds, penalties and solver."""
    dataset, grid = dataset.select_model_columns(model), training.PENALTY_GRIDS[model]
    scales, risk = np.where(dataset.is_baseline, grid.baseline_scale, 1), np.zeros(len(folds))
    for fold in np.unique(folds).tolist():
        train = dataset.select_rows(folds != fold)
        rng = create_rng(0, "cross_validation", 0, "inner folds", fold)
        inner_folds = training.assign_folds(train.target.event, training.INNER_FOLD_COUNT, rng)
        regression = LogisticRegression(
            solver="newton-cd" if grid.l1_ratio else "newton-cholesky",
            l1_ratio=grid.l1_ratio,
            tol=solvers.LOGISTIC_TOLERANCE,
        )
        steps = SimpleImputer(), StandardScaler(), FunctionTransformer(scales.__mul__), regression
        # scikit-learn's `alpha` multiplies the penalty of a summed loss, not of a mean.
        alphas = np.multiply(grid.penalties, np.count_nonzero(inner_folds))
        pipeline = make_pipeline(*steps)
        search = GridSearchCV(
            pipeline,
            {"logisticregression__alpha": alphas},
            scoring="neg_log_loss",
            cv=PredefinedSplit(inner_folds),
            refit=False,
        ).fit(train.x, train.target.event)
        regression.alpha = grid.penalties[search.best_index_] * len(train.x)
        pipeline.fit(train.x, train.target.event)
        risk[folds == fold] = pipeline.decision_function(dataset.x[folds == fold])
    return risk


def measure_speed() -> None:
    """Print CPU seconds for 500 patients and 200 features."""
    table = create_table(500, 200, 0.5, 0)
    for kind in TARGETS:
        start = time.process_time()
        develop_predictors(table, create_settings(kind, Settings().prediction.repeats))
        print(f"{kind} target, every table: {time.process_time() - start:.1f} s")
    settings = create_settings("binary", 1)
    dataset, start = create_dataset(table, settings), time.process_time()
    evaluation, _ = cross_validate_models(dataset, settings)
    middle = time.process_time()
    risks = {
        model: predict_by_grid_search(dataset, model, evaluation.blocks[0])
        for model in evaluation.predictions
    }
    seconds, grid_seconds = middle - start, time.process_time() - middle
    r = np.corrcoef(risks[ModelName.FULL], evaluation.predictions[ModelName.FULL][0].risk)[0, 1]
    print(f"one repeat: {seconds:.2f} s; GridSearchCV: {grid_seconds:.2f} s")
    print(f"speed-up {grid_seconds / seconds:.1f}; correlation of the predictions {r:.4f}")


def simulate_null(simulation_count: int, repeat_count: int) -> None:
    """Print the mean discrimination and the gain's coverage: 100 patients, 500 noise features."""
    for kind in TARGETS:
        rows = []
        for seed in range(simulation_count):
            settings = create_settings(kind, repeat_count, seed)
            dataset = create_dataset(create_table(100, 500, 0, seed), settings)
            rows += build_performance_rows(cross_validate_models(dataset, settings)[0])[:3]
        results = pd.DataFrame(rows).set_index("model")
        full, gain = results.loc[ModelName.FULL], results.loc[ModelName.GAIN]
        standard_error = full["value"].std() / len(full) ** 0.5
        coverage = ((gain["lower"] <= 0) & (gain["upper"] >= 0)).mean()
        print(
            f"{kind}: mean {full['value'].mean():.3f} (standard error {standard_error:.3f}); "
            f"the gain's interval covers 0 in {coverage:.0%} of {simulation_count} simulations",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["speed", "null"])
    parser.add_argument("--simulations", type=int, default=60)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        if arguments.experiment == "speed":
            measure_speed()
        else:
            simulate_null(arguments.simulations, arguments.repeats)
