"""Which features does a fitted model need to predict hourly bike rentals?"""

from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

import xplainfi as xp

train, test = train_test_split(xp.tsk("bike_sharing").data(), random_state=1)
model = HistGradientBoostingRegressor(random_state=1)
model.fit(train.drop(columns="count"), train["count"])

task = xp.as_task_regr(test, target="count")
pfi = xp.PFI(task, model, resampling="all_test", random_state=1).compute()
print(pfi)
pfi.plot().figure.savefig("pfi.png", dpi=130)
print("The plot is in pfi.png.")
