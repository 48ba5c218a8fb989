"""Which features does a random forest need to predict hourly bike rentals?"""

from xplainfi import PFI, lrn, set_seed, tsk

set_seed(1)
pfi = PFI(tsk("bike_sharing"), lrn("regr.ranger", num_trees=100), n_repeats=10).compute()
print(pfi.importance().sort_values("importance", ascending=False).to_string(index=False))
pfi.plot().figure.savefig("pfi.png", dpi=130)
print("The plot is in pfi.png.")
