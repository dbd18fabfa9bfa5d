"""Fault detection: learn a chemical plant's normal running, then raise alarms and name a sensor.

    python examples/plant_faults.py FOLDER

FOLDER has the Tennessee Eastman files of Russell, Chiang and Braatz: d00.dat is normal running,
and in each test run a fault starts after row 160.
"""

import sys
from pathlib import Path

from saestack import AutoencoderOutlierDetector
from saestack.data import read_table

folder, onset = Path(sys.argv[1]), 160
sensors = [f"XMEAS({i})" for i in range(1, 42)] + [f"XMV({i})" for i in range(1, 12)]
normal = read_table(folder / "d00.dat", transpose=True).frame.to_numpy()

detector = AutoencoderOutlierDetector(contamination=0.01, random_state=0).fit(normal)

for fault in (1, 4, 5):
    run = read_table(folder / f"d{fault:02}_te.dat").frame.to_numpy()
    alarms = detector.predict(run) == -1
    shares = detector.column_shares(run[onset:]).mean(axis=0)
    print(
        f"fault {fault}: {alarms[onset:].mean():.0%} of rows flagged, "
        f"{alarms[:onset].mean():.0%} before it began; look at {sensors[shares.argmax()]}"
    )
