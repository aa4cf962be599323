"""How near the search comes, at what cost, and how often it sees a saving that is not there.

With `-s` these print the figures of docs/search.md.
"""

import pytest
from searching import analyze, executions_of, may_win, problems_of, small_problems, write_list

pytestmark = pytest.mark.slow

DISTURBED = {"noise": 0.02, "outlier_rate": 0.005, "drift": 0.03, "drift_period_us": 2e5}
LANDSCAPES = ("smooth", "separable", "rugged", "needle")
SPECS = [*small_problems(4), *small_problems(3, "dgrad"), *small_problems(3, "wgrad")]


def test_deep_search_finds_the_optimum_with_a_tenth_of_the_executions(nullgpu, tmp_path):
    def search(name, script, *flags):
        folder = write_list(tmp_path / name, SPECS)
        done = analyze(nullgpu, folder, "--search", "deep", *flags, script=script)
        problems = problems_of(done)
        assert not any(problem["coverage"]["cut_short"] for problem in problems)
        return problems, len(executions_of(done, problems))

    # What it takes depends on the noise and on the choices, not on their costs.
    _, exhaustive = search("all", DISTURBED, "--exhaustive")
    near = 0
    for seed, landscape in enumerate(LANDSCAPES):
        script = DISTURBED | {"landscape": landscape, "seed": seed}
        problems, executions = search(landscape, script)
        losses = []
        for problem in problems:
            costs = nullgpu.costs(problem["spec"], [each["id"] for each in may_win(problem)], script)
            losses.append(costs[problem["best"]["id"]] / min(costs.values()) - 1)
        near += sum(loss <= 0.01 for loss in losses)
        print(
            f"{landscape}: within 1% on {sum(loss <= 0.01 for loss in losses)} of {len(losses)}, "
            f"worst {max(losses):.1%}, {executions} of {exhaustive} executions"
        )
        assert executions <= exhaustive / 10
    assert near >= 0.95 * len(SPECS) * len(LANDSCAPES)


@pytest.mark.parametrize(("depth", "count"), [("engines", 200), ("deep", 20)])
def test_equal_costs_seldom_show_a_saving(nullgpu, tmp_path, depth, count):
    folder = write_list(tmp_path / "study", small_problems(count))
    script = DISTURBED | {"landscape": "flat"}
    problems = problems_of(analyze(nullgpu, folder, "--search", depth, script=script, tally=False))
    savings = sum(problem["saving"] is not None for problem in problems)
    print(f"{depth}: a saving on {savings} of {count}")
    assert all(problem["best"] for problem in problems)
    assert savings <= 0.05 * count
