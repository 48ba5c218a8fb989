from itertools import product

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.support import numbers, reference
from xplainfi.inference.statistics.estimates import Hypothesis
from xplainfi.inference.statistics.means import Totals, fisher_test, t_test
from xplainfi.inference.statistics.multiplicity import adjust_p_values
from xplainfi.inference.statistics.ranks import sign_test, wilcoxon_test
from xplainfi.inference.statistics.walsh import walsh_average

R = reference("inference")
CASES = [pytest.param(t["x"], r, id=t["id"]) for t in R["tests"] for r in t["results"]]


def totals(x):
    return Totals.of(np.array([x], dtype=float), np.ones(len(x)), None)


def hypothesis(result):
    return Hypothesis(1 - result["conf_level"], result["alternative"] == "two.sided")


def flat(found, *fields):
    return np.ravel([getattr(found, field) for field in fields])


@pytest.mark.parametrize(("x", "result"), CASES)
def test_t_equals_r(x, result):
    found, r = t_test(totals(x), hypothesis(result)), result["t"]
    expected = numbers([r["estimate"], r["se"], r["statistic"], r["p_value"], *r["conf_int"]])
    np.testing.assert_allclose(
        flat(found, "estimate", "se", "statistic", "p_value", "lower", "upper"), expected, rtol=1e-9
    )


@pytest.mark.parametrize(("x", "result"), CASES)
def test_wilcoxon_equals_r(x, result):
    found, r = (
        wilcoxon_test(np.array([x], dtype=float), hypothesis(result)),
        result["wilcoxon_tight_root"],
    )
    np.testing.assert_allclose(
        flat(found, "statistic", "p_value"), [r["V"], r["p_value"]], rtol=1e-9
    )
    np.testing.assert_allclose(flat(found, "lower", "upper"), numbers(r["conf_int"]), atol=1e-9)
    # R's root search may stop anywhere between the two central averages.
    nonzero = np.array([value for value in x if value])
    walsh = np.sort(np.add.outer(nonzero, nonzero)[np.triu_indices(len(nonzero))] / 2)
    assert found.estimate[0] == pytest.approx(np.median(walsh))
    assert (
        walsh[(len(walsh) - 1) // 2 - 1] - 1e-9
        <= r["estimate"]
        <= walsh[len(walsh) // 2 + 1] + 1e-9
    )


@pytest.mark.parametrize(("x", "result"), CASES)
def test_the_sign_test_equals_r_and_its_interval_inverts_it(x, result):
    asked, r = hypothesis(result), result["binomial_zeros_dropped"]
    found = sign_test(np.array([x], dtype=float), asked)
    np.testing.assert_allclose(
        flat(found, "statistic", "p_value"), [r["successes"], r["p_value"]], rtol=1e-9
    )
    nonzero = np.array([value for value in x if value])
    above = [int((nonzero > found.lower[0] + shift).sum()) for shift in (-1e-9, 1e-9)]
    outside, inside = (
        stats.binomtest(k, len(nonzero), alternative="greater").pvalue for k in above
    )
    assert outside <= asked.tail < inside


@pytest.mark.parametrize("case", R["p_adjust"], ids=lambda case: case["id"])
def test_adjustments_equal_r(case):
    for method, expected in case["adjusted"].items():
        np.testing.assert_allclose(
            adjust_p_values(numbers(case["p"]), method), numbers(expected), rtol=1e-9
        )


@given(st.integers(1, 900), st.sampled_from([0, 1, 15]), st.floats(0, 1))
def test_walsh_averages_equal_brute_force(n, decimals, share):
    x = np.sort(np.random.default_rng(n).standard_t(2, n).round(decimals))
    everything = np.sort(np.add.outer(x, x)[np.triu_indices(n)] / 2)
    rank = int(share * (len(everything) - 1))
    assert walsh_average(x, rank) == pytest.approx(everything[rank], abs=1e-12)


def test_weights_and_clusters_equal_statsmodels():
    rng = np.random.default_rng(0)
    x, weights, clusters = rng.normal(0.2, 1, 90), rng.uniform(0, 2, 90), rng.integers(15, size=90)
    fit = sm.WLS(x, np.ones(90), weights).fit(
        cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True
    )
    found = t_test(Totals.of(x[None], weights, clusters), Hypothesis())
    expected = [fit.params[0], fit.bse[0], fit.pvalues[0], *fit.conf_int()[0]]
    np.testing.assert_allclose(flat(found, "estimate", "se", "p_value", "lower", "upper"), expected)


@pytest.mark.parametrize("two_sided", [True, False])
def test_fisher_approaches_the_test_over_all_flips(two_sided):
    x = np.array([0.3, -0.4, 1.2, 0.8, 0.0, 0.3, -0.3, 2.0, 0.5, -1.0])
    signs = np.array(list(product([-1, 1], repeat=len(x))))

    def exact(shift, both):
        null, observed = signs @ (x - shift), (x - shift).sum()
        return np.mean(np.abs(null) >= abs(observed) - 1e-9 if both else null >= observed - 1e-9)

    asked = Hypothesis(0.1, two_sided)
    found = fisher_test(totals(x), asked, 100_000, np.random.default_rng(0))
    assert found.p_value[0] == pytest.approx(exact(0, two_sided), abs=0.005)
    assert exact(found.lower[0] - 0.02, False) < asked.tail < exact(found.lower[0] + 0.02, False)
