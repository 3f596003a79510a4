"""Gradient boosting with default parameters, on one thread.

Each function returns an unfitted model, and the training and test rows in the form that it takes.
"""

import numpy as np
import pandas as pd

from harness.workloads import Data


def predictions(model, X: pd.DataFrame) -> np.ndarray:
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def catboost(data: Data, has_classes: bool):
    import catboost

    categories = list(data.X_train.select_dtypes(exclude=["number", "bool"]).columns)

    def readable(X: pd.DataFrame) -> pd.DataFrame:
        # CatBoost refuses a missing level.
        return X.assign(**{name: X[name].astype(object).fillna("").map(str) for name in categories})

    kind = catboost.CatBoostClassifier if has_classes else catboost.CatBoostRegressor
    model = kind(cat_features=categories, thread_count=1, verbose=0, allow_writing_files=False)
    return model, readable(data.X_train), readable(data.X_test)


def lightgbm(data: Data, has_classes: bool):
    import lightgbm

    kind = lightgbm.LGBMClassifier if has_classes else lightgbm.LGBMRegressor
    return kind(n_jobs=1, verbose=-1), data.X_train, data.X_test
