"""A fitted model of one GPU."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from gemmviz.datasets.schema import from_rows
from gemmviz.devices import Device
from gemmviz.models import answers, evidence, explanation, nearby, recommendation, wording
from gemmviz.models.cases import Cases
from gemmviz.models.catalogue import Catalogue
from gemmviz.models.estimator import Estimator
from gemmviz.models.figures import completed, guessed_figures
from gemmviz.models.physics import Physics
from gemmviz.models.queries import Query, aligned, config_in_words, names_of, query_of, rival_query
from gemmviz.models.reach import Examples
from gemmviz.models.records import Columns, factorize, joined, take
from gemmviz.models.runs import Medians, usable
from gemmviz.models.stored import REFERENCE_GPU, stored, studies_of
from gemmviz.models.threads import in_threads
from gemmviz.models.traced import costly_lines, lines_in_words, traced_case
from gemmviz.shapes import parse_size

if TYPE_CHECKING:
    import shap

    from gemmviz.checker.launch import Sides
    from gemmviz.checker.profiling import LaunchTrace

AVERAGE = "the average run"
_AT_ONCE = 8192  # cases, so that the working arrays stay in the cache and memory stays small


@dataclass(eq=False, repr=False)
class Model:
    """Made by `fit` or `model_for`. Every answer is predicted, for the GPU that `gpu` names, in SI units.

    In every method, `config` can be left out if the runs hold only one, and `dtype` and `layout` default to
    the config's own: nn, unless the runs hold it only in other layouts.
    """

    kind: str
    gpu: str
    estimator: Estimator
    catalogue: Catalogue
    examples: list[Examples]
    own_runs: xr.Dataset | None
    bundled: str | None = None  # the GPU whose stored fit it has
    offers_all: bool = False  # of our configs, and not only those of its runs
    changed: bool = False  # its GPU's figures are not those that it was measured with

    @property
    def device(self) -> Device | None:
        return self.catalogue.device

    @property
    def has_power(self) -> bool:
        return self.estimator.has_power

    @cached_property
    def runs(self) -> xr.Dataset:
        """The GPU's bundled runs and the user's. A GPU whose figures were changed has none."""
        parts = list(map(usable, self._parts)) or [from_rows([])]
        return xr.concat(parts, "run") if len(parts) > 1 else parts[0]

    @property
    def _parts(self) -> list[xr.Dataset]:
        return [] if self.changed else [*studies_of(self.bundled), *filter(None, [self.own_runs])]

    @cached_property
    def configs(self) -> tuple[str, ...]:
        return tuple(name for name, entry in self.catalogue.entries.items() if self.catalogue.can_run(entry))

    def __repr__(self) -> str:
        runs, configs = self.runs.sizes["run"], len(self.configs)
        held = f"{runs:,} run{'s' * (runs != 1)}, for {configs:,} config{'s' * (configs != 1)}"
        return f"<{self.kind} model of {self.gpu}: {held}>"

    def on(self, changed: Device) -> "Model":
        """Gives the same model for its GPU with other figures. Its runs correct the GPU as it was.

        Parameters
        ----------
        changed
            From `gemmviz.device(model.device, ...)`.

        Examples
        --------
        >>> model = gv.model_for("RTX 4070")
        >>> model.on(gv.device(model.device, power_limit=150)).gpu
        'RTX 4070 (power_limit=150)'
        """
        if changed == self.device:
            return self
        if not (isinstance(self.estimator, Physics) and self.device and changed.cc == self.device.cc):
            raise ValueError("Only the physics model of a known GPU takes a change of that GPU's figures.")
        estimator, catalogue = self.estimator.on(changed), self.catalogue.on(changed)
        return replace(self, gpu=changed.name, estimator=estimator, catalogue=catalogue, changed=True)

    def predict(
        self,
        m: ArrayLike,
        n: ArrayLike,
        k: ArrayLike,
        config: object = None,
        dtype: object = None,
        layout: object = None,
        alpha: ArrayLike = 1.0,
        beta: ArrayLike = 0.0,
        batch: ArrayLike = 1,
        cache: object = "warm",
    ) -> xr.Dataset:
        """Predicts time, power, energy and TFLOP/s with 90% intervals. Any argument may be an array.

        Parameters
        ----------
        m, n, k
            The sizes. C is m×n, and the sum runs over k.
        config
            A config's name, such as "tiled-16".
        dtype
            The number type, such as "float16".
        layout
            "nn", "nt", "tn" or "tt". A "t" marks an operand that is stored transposed.
        alpha, beta
            The scalars of C = alpha·A·B + beta·C.
        batch
            The number of products in one launch.
        cache
            "warm", or "cold" if the operands come from DRAM.

        Examples
        --------
        >>> model = gv.model_for("T4")
        >>> found = model.predict(4096, 4096, [512, 1024], "tiled-16")
        >>> (found.time_low < found.time).values.tolist()
        [True, True]
        """
        query, grid = aligned(query_of(m, n, k, config, dtype, layout, alpha, beta, batch, cache))
        cases, shape = self._possible(query)
        return self._labelled(answers.dataset(cases, self._predictions(cases), shape, grid), cases)

    def measured(
        self,
        m: ArrayLike,
        n: ArrayLike,
        k: ArrayLike,
        config: object = None,
        dtype: object = None,
        layout: object = None,
        alpha: ArrayLike = 1.0,
        beta: ArrayLike = 0.0,
        batch: ArrayLike = 1,
        cache: object = "warm",
    ) -> xr.Dataset:
        """Gives the medians of the runs of exactly these cases, with their counters, or NaN.

        Parameters
        ----------
        m, n, k
            The sizes. C is m×n, and the sum runs over k.
        config
            A config's name, such as "tiled-16".
        dtype
            The number type, such as "float16".
        layout
            "nn", "nt", "tn" or "tt". A "t" marks an operand that is stored transposed.
        alpha, beta
            The scalars of C = alpha·A·B + beta·C.
        batch
            The number of products in one launch.
        cache
            "warm", or "cold" if the operands come from DRAM.

        Examples
        --------
        >>> found = gv.model_for("H200").measured(2048, 2048, 2048, "tiled-16")
        >>> round(1000 * found.time.item(), 1)  # milliseconds
        2.1
        """
        query, grid = aligned(query_of(m, n, k, config, dtype, layout, alpha, beta, batch, cache))
        cases, shape = self.catalogue.cases(query)
        return self._labelled(answers.dataset(cases, self._medians(cases), shape, grid), cases, "measured")

    def recommend(
        self,
        m: ArrayLike,
        n: ArrayLike,
        k: ArrayLike,
        objective: str = "time",
        dtype: object = None,
        layout: object = None,
        alpha: ArrayLike = 1.0,
        beta: ArrayLike = 0.0,
        batch: ArrayLike = 1,
        cache: object = "warm",
        *,
        power_cap: float | None = None,
        families: str | Iterable[str] | None = None,
    ) -> xr.Dataset:
        """Ranks the configs by their predictions, best first.

        `pareto` marks the configs that no other beats in both time and energy. Lists of sizes give a ranking
        for each shape, and the best configs' `total_time` and `total_energy`. If a slightly larger shape is
        faster, `nearby_m`, `nearby_n`, `nearby_k`, `nearby_config` and `nearby_time` give it, and the
        attribute `nearby` says so. Otherwise they repeat the shape and its best config.

        Parameters
        ----------
        m, n, k
            The sizes. C is m×n, and the sum runs over k.
        objective
            "time", "energy" or "energy-delay".
        dtype
            The number type, such as "float16".
        layout
            "nn", "nt", "tn" or "tt". A "t" marks an operand that is stored transposed.
        alpha, beta
            The scalars of C = alpha·A·B + beta·C.
        batch
            The number of products in one launch.
        cache
            "warm", or "cold" if the operands come from DRAM.
        power_cap
            Leaves out the configs that draw more watts.
        families
            The kernels to choose among, by name, or "numba".

        Examples
        --------
        >>> model = gv.model_for("T4")
        >>> ranking = model.recommend(4096, 4096, 4096, families=["naive", "coalesced"])
        >>> ranking.config.values.tolist()
        ['coalesced', 'naive']
        """
        recommendation.check_goal(objective, power_cap, self.has_power)
        query = query_of(m, n, k, None, dtype, layout, alpha, beta, batch, cache)
        entries = list(map(self.catalogue.entry, self.configs))
        query = recommendation.candidates(entries, query, families, self.catalogue.dtype)
        cases, shape = self.catalogue.cases(query)

        larger = self.catalogue.as_queried(nearby.padded(cases))
        sides = [cases, larger][: 1 + (power_cap is None and (larger.work > cases.work).any())]
        found, rankings = self._predictions(Cases.joined(*sides)), []  # one call costs least
        for at, side in enumerate(sides):
            own = take(found, slice(at * len(cases), (at + 1) * len(cases)))
            refusals = self.catalogue.refusals(side).reshape(-1, shape[-1])
            rankings.append(recommendation.ranked(side, own, refusals, objective, power_cap))
        ranking = recommendation.summed_up(rankings[0], rankings[-1], one_shape=len(shape) == 1)
        return self._labelled(answers.with_units(ranking), cases, objective=objective)

    def explain(
        self,
        m: ArrayLike,
        n: ArrayLike,
        k: ArrayLike,
        config: object = None,
        versus: object = None,
        target: str = "time",
        dtype: object = None,
        layout: object = None,
        alpha: float = 1.0,
        beta: float = 0.0,
        batch: int = 1,
        cache: str = "warm",
    ) -> "shap.Explanation":
        """Says why a case differs from a rival, as SHAP values in natural logs.

        The base value plus the values is the log of the prediction. `.sentence` says it in words,
        `.correction` is the trees' part of it, and `.measured` holds the two cases' measured `target`, or
        None if the runs lack either. `.subject` and `.versus` name the two, and `.query` holds the arguments
        with which `predict` gives both. `.remarks` lists what else holds the case back: the power limit,
        waiting or alignment. They also end the sentence.

        Parameters
        ----------
        m, n, k
            The sizes. C is m×n, and the sum runs over k.
        config
            A config's name, such as "tiled-16".
        versus
            The rival: a config, or a dict of the arguments that differ. By default it is the average run.
        target
            "time", "power" or "energy".
        dtype
            The number type, such as "float16".
        layout
            "nn", "nt", "tn" or "tt". A "t" marks an operand that is stored transposed.
        alpha, beta
            The scalars of C = alpha·A·B + beta·C.
        batch
            The number of products in one launch.
        cache
            "warm", or "cold" if the operands come from DRAM.

        Examples
        --------
        >>> model = gv.model_for("T4")
        >>> why = model.explain(2048, 2048, 2048, "naive", versus="coalesced")
        >>> why.feature_names[why.values.argmax()]
        'global memory'
        """
        explanation.check_target(target, self.has_power)
        query = query_of(m, n, k, config, dtype, layout, alpha, beta, batch, cache)
        return self._explained(self._one(query), query, versus, target)

    def explain_all(self, target: str = "time", count: int = 200) -> "shap.Explanation":
        """A sample of the runs, each against the runs' average: the model's view of what matters.

        Parameters
        ----------
        target
            "time", "power" or "energy".
        count
            The number of runs in the sample.

        Examples
        --------
        >>> gv.model_for("T4").explain_all(count=5).values.shape  # runs, and groups of features
        (5, 6)
        """
        explanation.check_target(target, self.has_power)
        sample = self._sample[: parse_size("count", count)]
        return explanation.explain_cases(self.estimator, self.device, sample, self._background[0], target)

    def predict_kernel(
        self,
        kernel: Callable[..., object],
        shape: Sequence[int],
        grid: "Sides",
        block: "Sides",
        *,
        alpha: float = 1.0,
        beta: float = 0.0,
        layout: str = "nn",
        shared_bytes: int | None = None,
        cache: str = "warm",
        **scalars: float,
    ) -> xr.Dataset:
        """As `predict`, for a `@cuda.jit` kernel that `gemmviz.check` takes. Needs no GPU.

        A few blocks of the launch are traced on the CPU. The attribute `costliest` names its costliest line.

        Parameters
        ----------
        kernel
            A `@cuda.jit` function that takes A, B and C.
        shape
            (m, n, k), or one size for a cube.
        grid, block
            The launch: the blocks of the grid, and the threads of a block.
        alpha, beta
            The scalars of C = alpha·A·B + beta·C.
        layout
            "nn", "nt", "tn" or "tt". A "t" marks an operand that is stored transposed.
        shared_bytes
            The size of `cuda.shared.array(0, ...)`, which is 48 KiB if it is not given.
        cache
            "warm", or "cold" if the operands come from DRAM.
        **scalars
            The kernel's other numbers, by name, such as `tile=16`.

        Examples
        --------
        >>> from numba import cuda, float32
        >>> @cuda.jit
        ... def mine(A, B, C):
        ...     col, row = cuda.grid(2)
        ...     total = float32(0)
        ...     for i in range(A.shape[1]):
        ...         total += A[row, i] * B[i, col]
        ...     C[row, col] = total
        >>> found = gv.model_for("T4").predict_kernel(mine, 1024, grid=(32, 128), block=(32, 8))
        >>> 0.001 < found.time.item() < 0.1
        True
        """
        launch = {"alpha": alpha, "beta": beta, "layout": layout, "shared_bytes": shared_bytes}
        trace = self._trace(kernel, shape, grid, block, **launch, **scalars)
        return predict_trace(self, trace, cache)

    def explain_kernel(
        self,
        kernel: Callable[..., object],
        shape: Sequence[int],
        grid: "Sides",
        block: "Sides",
        versus: object = None,
        target: str = "time",
        *,
        alpha: float = 1.0,
        beta: float = 0.0,
        layout: str = "nn",
        shared_bytes: int | None = None,
        cache: str = "warm",
        **scalars: float,
    ) -> "shap.Explanation":
        """As `explain`, for a kernel of your own. `.lines` is a table of the lines that cost most.

        Parameters
        ----------
        kernel
            A `@cuda.jit` function that takes A, B and C.
        shape
            (m, n, k), or one size for a cube.
        grid, block
            The launch: the blocks of the grid, and the threads of a block.
        versus
            The rival: a config, or a dict of the arguments that differ. By default it is the average run.
        target
            "time", "power" or "energy".
        alpha, beta
            The scalars of C = alpha·A·B + beta·C.
        layout
            "nn", "nt", "tn" or "tt". A "t" marks an operand that is stored transposed.
        shared_bytes
            The size of `cuda.shared.array(0, ...)`, which is 48 KiB if it is not given.
        cache
            "warm", or "cold" if the operands come from DRAM.
        **scalars
            The kernel's other numbers, by name, such as `tile=16`.

        Examples
        --------
        >>> from numba import cuda, float32
        >>> @cuda.jit
        ... def mine(A, B, C):
        ...     col, row = cuda.grid(2)
        ...     total = float32(0)
        ...     for i in range(A.shape[1]):
        ...         total += A[row, i] * B[i, col]
        ...     C[row, col] = total
        >>> why = gv.model_for("T4").explain_kernel(mine, 1024, (32, 128), (32, 8), versus="tiled-16")
        >>> why.lines.source.iloc[0]
        'total += A[row, i] * B[i, col]'
        """
        explanation.check_target(target, self.has_power)
        launch = {"alpha": alpha, "beta": beta, "layout": layout, "shared_bytes": shared_bytes}
        trace = self._trace(kernel, shape, grid, block, **launch, **scalars)
        case, lines = self._case_and_lines(trace, cache)
        query = query_of(case.m[0], case.n[0], case.k[0], None, None, layout, alpha, case.beta[0], 1, cache)
        found = self._explained(case, query, versus, target)
        found.lines, found.sentence = lines, f"{found.sentence} {lines_in_words(lines, trace.counted_from)}"
        return found

    def _trace(self, *launch: Any, **keywords: Any) -> "LaunchTrace":
        from gemmviz.checker.profiling import trace_launch  # it loads Numba

        if self.kind != "physics" or self.device is None:
            raise ValueError(
                "Only the physics model of a known GPU predicts a kernel: use gemmviz.model_for."
            )
        return trace_launch(*launch, **keywords).for_gpu(self.device.cc)

    def _case_and_lines(self, trace: "LaunchTrace", cache: str) -> tuple[Cases, pd.DataFrame]:
        assert self.device
        return traced_case(trace, self.device, cache), costly_lines(trace, completed(self.device))

    def _explained(self, case: Cases, query: Query, versus: object, target: str) -> "shap.Explanation":
        sides = [case] if versus is None else [case, self._one(rival_query(query, case, versus))]
        both, larger = Cases.joined(*sides), nearby.padded(case)
        larger = self.catalogue.as_queried(larger) if larger.work > case.work and not case.traced else case
        estimate = self.estimator.estimate(Cases.joined(both, larger), explained=True)  # one call costs least
        own = take(estimate, [0])
        others = self._background if versus is None else (sides[1], take(estimate, [1]))
        why = explanation.explain_case(self.estimator, self.device, [(case, own), others], target)
        why.subject, why.versus, why.measured = config_in_words(case.config[0]), AVERAGE, None
        why.query = {name: values.tolist() for name, values in both.query.items()}
        if versus is not None:
            why.subject, why.versus = names_of(*sides)
            if not case.traced[0] and np.isfinite(pair := self._medians(both)[target]).all():
                why.measured = tuple(pair.tolist())
        sizes = [
            take(each.query | {"time": np.exp(estimate["time"][[row]])}, 0)
            for each, row in ((case, 0), (larger, -1))
        ]
        why.remarks = list(
            filter(None, [*wording.remarks(case, own, self.device, target), nearby.in_words(*sizes)])
        )
        basis = own.get("basis", [evidence.RUNS])[0]
        caveat = "" if basis == evidence.RUNS else f" ({evidence.WORDS[basis]})"
        subject = f"On {self.gpu}{caveat} with a {case.cache[0]} cache, {why.subject}"
        why.sentence = " ".join([wording.sentence(why, subject, target), *why.remarks])
        return why

    @cached_property
    def _sample(self) -> Cases:
        """Of its runs. Where it offers all of our configs, of the bundled runs that its GPU could make."""
        if not self.offers_all:
            return self.examples[0].sample
        sample = stored(self.bundled or REFERENCE_GPU, Examples).sample
        return sample[self.catalogue.refusals(sample) == ""]

    @cached_property
    def _background(self) -> tuple[Cases, Columns]:
        cases = explanation.background(self.estimator, self._sample)
        return cases, self.estimator.estimate(cases, explained=True)

    @cached_property
    def _medians(self) -> Medians:
        return Medians(self._parts)

    def _possible(self, query: Query) -> tuple[Cases, tuple[int, ...]]:
        cases, shape = self.catalogue.cases(query)
        if refusal := next(filter(None, self.catalogue.refusals(cases)), None):
            raise ValueError(refusal)
        return cases, shape

    def _one(self, query: Query) -> Cases:
        if len(case := self._possible(query)[0]) != 1:
            raise ValueError("explain takes one shape and one config: call it once for each.")
        return case

    def _predictions(self, cases: Cases) -> Columns:
        if len(cases) > _AT_ONCE:
            # Alike cases visit the same trees.
            order = np.lexsort([factorize(cases.config)[0], factorize(cases.family)[0]])
            batches = np.split(order, range(_AT_ONCE, len(order), _AT_ONCE))
            parts = in_threads(lambda rows: self._predictions(cases[rows]), batches)
            return take(joined(*parts), np.argsort(order))
        found = self.estimator.estimate(cases)
        places: list = [each.outside(cases) for each in self.examples] or [np.ones((2, len(cases)))]
        outside, distance = np.min(places, axis=0)
        # The margins of a data sheet's answers, and of calibrated ones, already allow for new cases.
        from_runs = found.get("basis", evidence.RUNS) == evidence.RUNS
        table = answers.predictions(cases, found, distance * from_runs)
        return table | {"outside": outside > 0} | answers.resources(cases, self.device)

    def _labelled(
        self, answer: xr.Dataset, cases: Cases, source: str = "predicted", **notes: str
    ) -> xr.Dataset:
        guessed = ", ".join(guessed_figures(self.device) if self.device and self.offers_all else ())
        notes |= {"guessed": guessed, "too_large": wording.too_large(cases, self.device)}
        notes = {name: words for name, words in notes.items() if words}
        answer.attrs |= {"gpu": self.gpu, "kind": self.kind, "source": source} | notes
        return answer


def predict_trace(model: Model, trace: "LaunchTrace", cache: str = "warm") -> xr.Dataset:
    """As `Model.predict_kernel`, for a launch that is traced already."""
    case, lines = model._case_and_lines(trace, cache)
    answer = answers.dataset(case, model._predictions(case), ())
    costliest = lines_in_words(lines, trace.counted_from)
    return model._labelled(answer, case, costliest=costliest, counted_from=trace.counted_from)
