"""Run the classic perceptron experiments, and print them as a page of the docs.

python -m scripts.experiments
"""

from collections.abc import Iterator

import numpy as np
from river import datasets, evaluate, metrics
from scipy.optimize import nnls
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from streamlearn import Monitor, Perceptron


def passes(
    model: Perceptron, X: np.ndarray, y: np.ndarray, count: int
) -> tuple[list[int], list[dict]]:
    """The updates in each pass, and the monitor's `cycling` events."""
    monitor, totals = Monitor(model), [0]
    for _ in range(count):
        for row, label in zip(X.tolist(), y.tolist(), strict=True):
            monitor.learn_one(dict(enumerate(row)), label)
        totals.append(monitor.report()["updates"])
    proofs = [event for event in monitor.pop_events() if event.get("state") == "cycling"]
    return np.diff(totals).tolist(), proofs


def listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers))


def novikoff() -> Iterator[str]:
    X, species = load_iris(return_X_y=True)
    y = species == 0
    signed = np.c_[X, np.ones(len(X))] * np.where(y, 1, -1)[:, None]
    radius = np.linalg.norm(signed, axis=1).max()
    # The widest margin is the distance from zero to the convex hull of the signed records.
    shares, _ = nnls(np.vstack([signed.T, np.ones(len(X))]), np.r_[np.zeros(5), 1])
    margin = np.linalg.norm(shares @ signed / shares.sum())
    updates, _ = passes(model := Perceptron(), X, y, 4)
    weights = ", ".join(f"{model.weights[column]:.1f}" for column in range(4))
    yield "## Novikoff's bound: setosa against the rest"
    yield (
        "If every record, with a 1 for the intercept, lies within R of zero, and some line "
        "separates them with margin γ, the rule makes at most (R/γ)² updates."
    )
    yield (
        "| R | γ | Bound | Updates | By pass | Weights | Intercept |\n"
        "|---|---|---|---|---|---|---|\n"
        f"| {radius:.2f} | {margin:.3f} | {int((radius / margin) ** 2)} | {sum(updates)} "
        f"| {listed(updates)} | {weights} | {model.intercept:g} |"
    )


def xor() -> Iterator[str]:
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([False, True, True, False])
    updates, (proof,) = passes(Perceptron(), X, y, 8)
    passes(curved := Perceptron(curves=True, standardize=True), X, y, 8)
    right = sum(
        curved.predict_one(dict(enumerate(x))) == label
        for x, label in zip(X.tolist(), y, strict=True)
    )
    yield "## XOR, without and with curves"
    yield (
        f"`Perceptron()` makes {listed(updates)} updates in eight passes. It is proved to cycle at "
        f"record {proof['records']}: its weights repeat every {proof['period']} updates. After the "
        f"same passes, `Perceptron(standardize=True, curves=True)` gets {right} of the 4 right."
    )
    accuracies = [
        evaluate.progressive_val_score(
            datasets.Bananas(),
            Perceptron(standardize=True, average=True, curves=curves),
            metrics.Accuracy(),
        ).get()
        for curves in (False, True)
    ]
    yield (
        "On river's Bananas, the curves take test-then-train accuracy from "
        "{:.1%} to {:.1%}.".format(*accuracies)
    )


def overlapping_irises() -> Iterator[str]:
    X, species = load_iris(return_X_y=True)
    updates, proofs = passes(Perceptron(standardize=True), X[50:], species[50:] == 2, 50)
    at = proofs[0]["records"]
    yield "## Versicolor against virginica"
    yield (
        f"Standardized, these 100 flowers never give a clean pass: each of 50 passes makes "
        f"{min(updates)} to {max(updates)} updates. The proof that none ever will comes at record "
        f"{at:,}, in pass {(at - 1) // 100 + 1}."
    )


def breast_cancer() -> Iterator[str]:
    X, y = load_breast_cancer(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    scaler = StandardScaler().fit(X_train)
    X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
    rows = ["| Model | Held-out accuracy |", "|---|---|"]
    for name, model in (
        ("`Perceptron()`", Perceptron()),
        (
            "`Perceptron(standardize=True, average=True)`",
            Perceptron(standardize=True, average=True),
        ),
    ):
        passes(model, X_train, y_train, 10)
        rows.append(f"| {name}, 10 passes | {np.mean(model.predict_many(X_test) == y_test):.1%} |")
    for peer in (linear_model.Perceptron(), linear_model.LogisticRegression()):
        accuracy = peer.fit(X_train, y_train).score(X_test, y_test)
        rows.append(f"| scikit-learn's `{type(peer).__name__}()` | {accuracy:.1%} |")
    yield "## Breast Cancer"
    yield "Standardized, and split 75/25, stratified, with `random_state=0`."
    yield "\n".join(rows)


def page() -> str:
    opening = (
        "# The classic experiments",
        "This page is the output of `python -m scripts.experiments`. Iris (Fisher) and Breast "
        "Cancer (Wolberg, Street and Mangasarian) are scikit-learn's copies, in file order.",
    )
    return "\n\n".join([*opening, *novikoff(), *xor(), *overlapping_irises(), *breast_cancer()])


if __name__ == "__main__":
    print(page())
