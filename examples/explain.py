"""Explains a model of synthetic rents, and saves the plots to the output directory."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import hornbeam as hb


def make_apartments(n_rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(seed)
    premiums = {"centre": 6.0, "harbour": 4.0, "north": 0.0, "old town": 5.0, "south": 1.0}
    apartments = pd.DataFrame(
        {
            "area, m²": rng.gamma(7, 10, n_rows).round(),
            "district": rng.choice(list(premiums), n_rows),
            "floor": rng.integers(8, size=n_rows),
            "lift": rng.choice(["yes", "no", None], n_rows, p=[0.5, 0.45, 0.05]),
            "listed": pd.Timestamp("2022-01-01")
            + pd.to_timedelta(rng.integers(1400, size=n_rows), "D"),
            "photos": rng.integers(20, size=n_rows),
        }
    )
    price_per_area = (
        9 + apartments["district"].map(premiums) + (apartments["listed"].dt.year - 2022) / 2
    )
    floor_effect = apartments["floor"] * np.where(apartments["lift"] == "yes", 20, -25)
    return apartments, (
        apartments["area, m²"] * price_per_area + floor_effect + rng.normal(0, 60, n_rows)
    ).to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory
    output_directory.mkdir(parents=True, exist_ok=True)
    (X, y), (X_test, y_test) = make_apartments(5000, 0), make_apartments(1000, 1)
    booster = hb.GradientBoostingRegressor(n_estimators=500, metric="rmse", early_stopping=True)
    model = booster.fit(X, y).model_
    print(model.describe(), model.inference_path(X_test.iloc[0]), sep="\n\n")

    def create_axes_pair() -> list[plt.Axes]:
        return list(plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")[1])

    hb.plot.tree(model, X_test.iloc[0], max_depth=2).figure.savefig(
        output_directory / "tree.png", dpi=80
    )
    left, right = create_axes_pair()
    hb.plot.contributions(model.explain(X_test[:1]), ax=left)
    hb.plot.importances(model.permutation_importances(X_test, y_test), ax=right)
    plt.savefig(output_directory / "credit.png", dpi=80)
    left, right = create_axes_pair()
    hb.plot.partial_dependence(
        model.partial_dependence(X_test[:60], "listed", per_row=True), ax=left
    )
    hb.plot.partial_dependence(model.partial_dependence(X_test, ["floor", "lift"]), ax=right)
    plt.savefig(output_directory / "dependence.png", dpi=80)
    left, right = create_axes_pair()
    hb.plot.learning_curve(booster, ax=left)
    hb.plot.out_of_bag_curve(hb.RandomForestRegressor(oob_score=True).fit(X, y), ax=right)
    plt.savefig(output_directory / "progress.png", dpi=80)


if __name__ == "__main__":
    main()
