"""Fits one group of markets and measures the error of that very fit, in any thread or process."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._types import Mask
from ..confidence import ErrorBound
from ..confidence.calibrated import calibrated_bound
from ..model import Completion
from .audit import Evidence, custom_bound, judge, over_all_cells, with_known_cells
from .fitting import fit_group
from .forecast import checked, measured_point, modelled_point, repeats_of
from .holdout import look_risk
from .policy import CONFIDENCE, Bound, Estimator
from .sample import Sample
from .state import MODELS, Assessment, Ledger, Purpose, Settings, moment_of
from .suspects import LARGEST, worst_is_wild

# Stopping at a target picks a moment when the bound is low by luck, among about this many.
_LOOKS_NEAR_TARGET = 3
# An estimator that cannot forecast its own error is measured on this share of its newest cells.
_PROBE_SHARE = 1 / 8


@dataclass(frozen=True, eq=False)
class Task:
    """One market's part of a job."""

    #: As it was when the job was made, without its fits.
    ledger: Ledger
    #: The last quick fit, to start from.
    earlier: Assessment | None
    #: The chance that a proved figure may fail, or None for a fit that steers.
    risk: float | None
    final: bool

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence.of(self.ledger)


@dataclass(frozen=True, eq=False)
class FitJob:
    tasks: list[Task]
    settings: Settings
    estimator: Estimator | None
    bound: Bound | None
    moment: int

    @classmethod
    def of(
        cls,
        group: list[Ledger],
        settings: Settings,
        estimator: Estimator | None,
        bound: Bound | None,
        *,
        report: bool,
        at_end: bool = False,
    ) -> FitJob:
        """A report for users, or else a quick fit for steering."""
        moment, tasks = moment_of(group), []
        for ledger in group:
            final = at_end and not ledger.audit.ended
            risk = look_risk(ledger, None if final else moment) if report else None
            last = None if ledger.outdated else ledger.steering
            records, revision = dict(ledger.records), ledger.revision
            copy = Ledger(ledger.market, ledger.risk_share, ledger.audit, records, revision)
            tasks.append(Task(copy, last, risk, final))
        return cls(tasks, settings, estimator, bound, moment)

    def __call__(self, n_threads: int) -> list[Assessment]:
        rng = np.random.default_rng([self.settings.seed, self.moment])
        visible = [self._visible(task) for task in self.tasks]
        probes = [self._probes(task, x, rng) for task, x in zip(self.tasks, visible, strict=True)]
        training = [x[~held].observations() for x, held in zip(visible, probes, strict=True)]
        method, steering = self.settings.method, self.tasks[0].risk is None
        fits = fit_group(
            [sample.market for sample in visible],
            training,
            self.estimator or ("steering" if steering and method == "auto" else method),
            [task.earlier.completion if task.earlier else None for task in self.tasks],
            self.settings.seed,
            n_threads,
        )
        return list(map(self._assess, self.tasks, fits, visible, probes, strict=True))

    def _visible(self, task: Task) -> Sample:
        """The answers that the fit may use."""
        sample = task.evidence.sample
        sample = sample[~sample.audit & ~sample.withheld & (np.abs(sample.values) <= LARGEST)]
        if (tiny := np.abs(sample.values) < 1 / LARGEST).any():
            low, high = sample.market.value_range or (0.0, 0.0)
            sample = replace(sample, values=np.where(tiny, min(max(0, low), high), sample.values))
        if task.risk is None and (wild := worst_is_wild(sample)) is not None:
            sample = sample[np.arange(len(sample)) != wild]
        return sample if sample.market.repeatable else sample.once_per_cell()

    def _probes(self, task: Task, visible: Sample, rng: np.random.Generator) -> Mask:
        """Marks new training draws that a steering fit leaves out once, to be measured on."""
        probes = np.zeros(len(visible), bool)
        if task.risk is None and self._is_opaque:
            is_new = visible.purposes == Purpose.TRAINING
            is_new &= ~visible.among(task.earlier.records if task.earlier else ())
            new = np.flatnonzero(is_new)
            count = min(max(math.ceil(_PROBE_SHARE * len(new)), 4), len(new) // 2)
            probes[rng.choice(new, count, replace=False)] = True
        return probes

    @property
    def _is_opaque(self) -> bool:
        return self.bound is not None or self.settings.method not in MODELS

    def _assess(self, task: Task, fit: Completion, visible: Sample, probes: Mask) -> Assessment:
        evidence, training = task.evidence, visible[~probes].observations()
        # A failure code must not overflow a square. Cut here, it still dwarfs any real error.
        sample = replace(evidence.sample, values=evidence.sample.values.clip(-LARGEST, LARGEST))
        evidence = replace(evidence, sample=sample)
        size = int(np.count_nonzero(evidence.back))
        if self.bound is None:
            looks = 1 if self.settings.target_error is None else _LOOKS_NEAR_TARGET
            measured = error = judge(
                fit, evidence, training, 1 - (1 - CONFIDENCE) / looks, task.risk
            )
        else:
            measured = custom_bound(
                self.bound, fit, sample[evidence.judges].observations(), training
            )
            error = over_all_cells(measured, sample)

        if not self._is_opaque:
            rng = np.random.default_rng(self.settings.seed)
            point = checked(modelled_point(fit, visible, size, rng), visible, task.earlier)
        else:
            if task.risk is None:
                measured = self._measure(fit, visible, probes)
            point = measured_point(measured, visible, size)
        return Assessment(
            fit if task.risk is None else with_known_cells(fit, task.evidence.sample),
            error,
            point,
            evidence.revision,
            self.moment,
            evidence.returned,
            int(np.count_nonzero(sample.answered & ~sample.audit)),
            task.final,
        )

    def _measure(self, fit: Completion, visible: Sample, probes: Mask) -> ErrorBound:
        held_out, training = visible[probes].observations(), visible[~probes].observations()
        if self.bound is not None:
            return custom_bound(self.bound, fit, held_out, training)
        noise = repeats_of(visible).variance if visible.market.repeatable else 0.0
        return calibrated_bound(fit, held_out, training, noise, CONFIDENCE)
