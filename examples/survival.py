"""Survival curves and importances for a simulated clinical table with text and gaps.

python examples/survival.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quickwood

N_PATIENTS = 3000

rng = np.random.default_rng(0)
age, stage = rng.normal(62, 11, N_PATIENTS).round(), rng.integers(3, size=N_PATIENTS)
marker = rng.lognormal(size=N_PATIENTS)
relapse = 4000 * rng.weibull(1.4, N_PATIENTS) / (np.exp(0.04 * (age - 62) + stage) * marker**0.4)
last_seen = rng.uniform(200, 2500, N_PATIENTS)
patients = pd.DataFrame(
    {
        "hospital": [f"site {number}" for number in rng.integers(40, size=N_PATIENTS)],
        "age": age,
        "stage": pd.Categorical.from_codes(stage, ["I", "II", "III"], ordered=True),
        "marker": np.where(rng.random(N_PATIENTS) < 0.1, np.nan, marker),
    }
)
y = pd.DataFrame({"relapsed": relapse <= last_seen, "days": np.minimum(relapse, last_seen).round()})

forest = quickwood.RandomSurvivalForest(200, min_samples_leaf=15, oob_score=True, random_state=0)
print(f"Out-of-bag C-index: {forest.fit(patients, y).oob_score_:.3f}")

figure, (left, right) = plt.subplots(
    1, 2, figsize=(9.5, 3.6), width_ratios=(3, 2), layout="constrained"
)
cases = patients[:3].assign(age=[48, 62, 74], stage=["I", "II", "III"], marker=1.0)
years = np.linspace(0, 5, 500)
curves = forest.predict_survival_function(cases, times=365.25 * years)
for case, curve in zip(cases.itertuples(), curves, strict=True):
    [line] = left.step(years, curve, where="post")
    label = f"  age {case.age}, stage {case.stage}"
    left.text(years[-1], curve[-1], label, color=line.get_color(), va="center")
left.set(xlabel="Years", ylabel="Chance of no relapse", xlim=(0, 5), ylim=(-0.02, 1.02))
left.set_title("Three patients", loc="left")
left.spines[["top", "right"]].set_visible(False)
quickwood.oob_importance(forest, patients, y).plot(right)
right.set_title("What the forest relies on", loc="left")
right.spines[["top", "right"]].set_visible(False)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "survival.png", dpi=110)
