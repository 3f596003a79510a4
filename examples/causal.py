"""The effect of a training course on wages, in a simulated table where its takers differ.

python examples/causal.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quickwood

N_PEOPLE = 6000


def true_effect(age):
    return 1 + 3 / (1 + np.exp((age - 38) / 3))


rng = np.random.default_rng(1)
people = pd.DataFrame(
    {
        "age": rng.integers(20, 61, N_PEOPLE),
        "schooling": rng.integers(9, 19, N_PEOPLE),
        "sector": rng.choice(["building", "care", "retail"], N_PEOPLE),
    }
)
trained = rng.random(N_PEOPLE) < (people["schooling"] - 6) / 15
wage = people["schooling"] + trained * true_effect(people["age"]) + rng.normal(0, 2, N_PEOPLE)

forest = quickwood.CausalForest(min_samples_leaf=20, random_state=0)
print(forest.fit(people, wage, treatment=trained).average_effect())

ages = np.arange(20, 61)
cases = pd.DataFrame({"age": ages, "schooling": 13, "sector": "care"})
naive = wage[trained].mean() - wage[~trained].mean()
figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
ax.fill_between(ages, *forest.predict_interval(cases).T, alpha=0.2, label="95% interval")
ax.plot(ages, forest.predict(cases), label="Estimated effect")
ax.plot(ages, true_effect(ages), "k--", linewidth=1, label="True effect")
ax.axhline(naive, color="grey", linestyle=":", label="Takers' mean wage less the others'")
ax.set(xlabel="Age", ylabel="Gain in hourly wage", xlim=(20, 60), ylim=(0, None))
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False, loc="lower left")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "causal.png", dpi=110)
