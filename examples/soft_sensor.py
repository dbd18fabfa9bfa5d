"""A soft sensor: estimate a distillation column's butane content from seven cheap sensors.

    python examples/soft_sensor.py debutanizer_data.txt

The data is the debutanizer column of Fortuna, Graziani, Rizzo and Xibilia.
"""

import sys

from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

from saestack import AutoencoderRegressor
from saestack.data import Windows, read_table

log = read_table(sys.argv[1]).frame.to_numpy()
sensors, butane = log[:, :7], log[:, 7]

# The column answers slowly, so each estimate looks at the sensors' recent past.
X = Windows(length=30).fit_transform(sensors)

# Test on the end of the log: neighbouring rows are so alike that a random split would flatter.
past, future = slice(None, 1800), slice(1800, None)

models = {"saestack": AutoencoderRegressor(random_state=0), "ridge regression": RidgeCV()}
for name, model in models.items():
    model.fit(X[past], butane[past])
    print(f"{name}: R² {r2_score(butane[future], model.predict(X[future])):.2f}")
