"""What a user can read from a saved model, as plain values. Run by a release, it records that for the sample files.

python tests/model/releases.py    # adds the samples that have no record, and leaves the other records alone
"""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd

from pgm_hlc import LatentTreeModel, analysis, datasets, log_likelihood, n_parameters

FOLDER = Path(__file__).parent / "released"
RECORDS = FOLDER / "expected.jsonl"
LABELS = ("node", "group", "parent_state", "state", "kind", "term")


def read_records():
    return {record["file"]: record for record in map(json.loads, RECORDS.read_text("utf-8").splitlines())}


def label_parameters(model):
    """Return each estimate under its labels. A table without `kind` holds only probabilities."""
    estimates = {}
    for row in model.parameters().to_dict("records"):
        row = {"kind": "probability", **row}
        label = " | ".join(str(row[name]) for name in LABELS if not pd.isna(row.get(name)))
        assert label not in estimates, f"Two parameters are labelled {label}."
        estimates[label] = row["estimate"]
    return estimates


def label_class_sizes(model):
    shares = {latent: analysis.class_sizes(model, latent=latent)["share"] for latent in sorted(model.latents)}
    return {f"{latent} | {state}": share for latent in shares for state, share in shares[latent].items()}


def list_fixed_nodes(model):
    return sorted(node for block in model.specification.blocks if np.any(block.fixed) for node in block.nodes)


def observe(model, data):
    """Return all that is recorded of a model. The posteriors tie the classes' names to their meaning."""
    return {
        "class": type(model).__name__,
        "log_likelihood": log_likelihood(model, data),
        "n_parameters": n_parameters(model),
        "fixed": list_fixed_nodes(model),
        "pseudo_counts": float(np.sum(model.specification.prior)),
        "record": dataclasses.asdict(model.fit_record),
        "class_sizes": label_class_sizes(model),
        "mean_posteriors": model.predict_probability(data).mean().to_dict(),
        "parameters": label_parameters(model),
    }


def find_data(model):
    """Return the name of the narrowest bundled data set that has the model's columns."""
    columns = set(model) - model.latents
    suitable = [name for name in datasets.names() if columns <= set(datasets.load(name))]
    return min(suitable, key=lambda name: datasets.load(name).shape[1])


def record_new_samples():
    known = read_records()
    with RECORDS.open("a", encoding="utf-8") as records:
        for path in sorted(FOLDER.glob("*.json")):
            if path.name not in known and not path.name.endswith(".v1.json"):
                model = LatentTreeModel.load(path)
                name = find_data(model)
                print(
                    json.dumps({"file": path.name, "data": name, **observe(model, datasets.load(name))}), file=records
                )


if __name__ == "__main__":
    record_new_samples()
