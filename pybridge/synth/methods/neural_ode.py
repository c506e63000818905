"""A latent ODE draws the baseline and the visits, and the ordinary stages whatever is left."""

import numpy as np
from msgspec.structs import replace

from pybridge.base.notes import Note
from pybridge.synth.baseline import fit_baseline, follow_up_order
from pybridge.synth.calibration import match_gaps
from pybridge.synth.chain import Chain, ChainFitter
from pybridge.synth.methods.calibrated import completed
from pybridge.synth.ode.coding import learn_coding
from pybridge.synth.ode.fitting import fit_ode_stages, train_network
from pybridge.synth.ode.screening import screen_predictors, screened_response_models
from pybridge.synth.plan import GenerationPlan, TrainingData


def neural_ode(data: TrainingData, seed: int) -> GenerationPlan:
    """Train the network on the observed cells, and fit the other stages as `calibrated` does."""
    trial, settings, schema = data.trial, data.settings, data.trial.schema
    regressor = data.regressor.copy(flexible=True, modifiers=schema.modifiers)
    coding, notes = learn_coding(trial)
    people = coding.tensors(trial)
    learned = train_network(coding, settings.network, people, seed)
    notes.append(Note("network", "", f"trained for {learned.options.epochs} epochs"))
    if not coding.on_schedule(people):
        notes.append(Note("network", "", "trained on each row's actual time"))
    origin, course = fit_ode_stages(learned, trial, regressor, seed)

    known, order = follow_up_order(schema)
    left = {*known, *order} - {*coding.variables} - ({schema.arm} if schema.randomized else set())
    narrow, narrowing = screen_predictors(data, left)
    known, order = follow_up_order(narrow.trial.schema)
    cases, imputing = completed(narrow, seed) if left else (data.everyone, ())
    baseline = fit_baseline(regressor, cases.first(), replace(settings, baseline="chain"), origin)
    pilot, rest = baseline.calibration_sample(schema), Chain((), {})
    course.draw(pilot)
    if left & {*order}:
        fitter = ChainFitter(
            regressor, cases, lambda *_: cases, settings.policy, drawn=course.variables
        )
        rest = fitter.fit(known, order)
        rest.draw(pilot)
        pilot.values[schema.impossible(pilot.values)] = np.nan
    gaps, observing = screened_response_models(data)
    return GenerationPlan(
        cases,
        match_gaps(gaps, trial, pilot)[0],
        notes=(*notes, *narrowing, *imputing, *observing, *regressor.notes),
        prefitted=(baseline, replace(rest, stages=(course, *rest.stages))),
    )
