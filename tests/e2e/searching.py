"""What the tests of the search, its results and its flags share."""

LAYER = "fwd x=32x64x56x56 w=64x64x3x3 pad=1 dtype=f16 layout=nhwc"
# As many choices as LAYER has, and cheap for the null GPU to compute.
SMALL = "fwd x=2x64x8x8 w=64x64x3x3 pad=1 dtype=f16 layout=nhwc"
FLAT = {"landscape": "flat"}


def small_problems(count, op="fwd", rest="dtype=f16 layout=nhwc"):
    return [f"{op} x={n}x64x8x8 w=64x64x3x3 pad=1 {rest}" for n in range(2, count + 2)]


def write_list(folder, specs):
    """Makes a folder that holds a list of specs, and so keeps results."""
    folder.mkdir(exist_ok=True)
    (folder / "problems.txt").write_text("".join(spec + "\n" for spec in specs))
    return folder


def analyze(nullgpu, *arguments, **options):
    return nullgpu.run(nullgpu.build.analyze, *arguments, "--json", "-", **options)


def problems_of(done):
    return [problem for model in done.json()["models"] for problem in model["problems"]]


def problem_of(done):
    (problem,) = problems_of(done)
    return problem


def candidates_of(problem, engine):
    return [each for each in problem["candidates"] if each["id"].startswith(engine + "{")]


def may_win(problem):
    return [each for each in problem["candidates"] if each["status"] == "ok" and not each["barred"]]


def executions_of(done, problems):
    """Those of the problems themselves, without the variants that advice replays."""
    specs = {tuple(problem["spec"].split()[:8]) for problem in problems}
    return [event for event in done.tallies.executions if tuple(event.spec.split()) in specs]
