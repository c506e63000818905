"""A latent ODE draws the baseline and the visits, and the ordinary stages whatever is left."""

from msgspec.structs import replace

from pybridge.base.notes import Note
from pybridge.synth.baseline import fit_baseline
from pybridge.synth.chain import Chain, ChainFitter
from pybridge.synth.methods.calibrated import completed_cases
from pybridge.synth.ode.coding import learn_coding
from pybridge.synth.ode.fitting import fit_ode_stages, train_network
from pybridge.synth.ode.screening import screen_predictors, screened_response_models
from pybridge.synth.order import follow_up_order
from pybridge.synth.plan import GenerationPlan, TrainingData
from pybridge.synth.rate_calibration import calibrate_response_models


def neural_ode(data: TrainingData, seed: int) -> GenerationPlan:
    """Train the network on the observed cells, and fit the other stages as `calibrated` does."""
    trial, settings, schema = data.trial, data.settings, data.trial.schema
    regressor = data.regressor.copy(flexible=True, modifiers=schema.modifiers)
    coding, notes = learn_coding(trial)
    people = coding.tensors(trial)
    network = train_network(coding, settings.network, people, seed)
    notes.append(Note("network", "", f"trained for {network.options.epochs} epochs"))
    if not coding.on_schedule(people):
        notes.append(Note("network", "", "trained on each row's actual time"))
    ode_baseline, ode_visits = fit_ode_stages(network, trial, regressor, seed)

    known, order = follow_up_order(schema)
    left = {*known, *order} - {*ode_baseline.variables, *ode_visits.variables}
    left -= {schema.arm} if schema.randomized else set()
    screened, screening = screen_predictors(data, left)
    known, order = follow_up_order(screened.trial.schema)
    cases, imputing = completed_cases(screened, seed) if left else (data.everyone, ())
    baseline = fit_baseline(
        regressor, cases.first(), replace(settings, baseline="chain"), ode_baseline
    )
    sample, rest = baseline.calibration_sample(schema), Chain((), {})
    ode_visits.draw(sample)
    if left & {*order}:
        fitter = ChainFitter(
            regressor, cases, lambda *_: cases, settings.policy, drawn=ode_visits.variables
        )
        rest = fitter.fit(known, order).tilted(sample)
    response_models, observing = screened_response_models(data)
    return GenerationPlan(
        cases,
        calibrate_response_models(response_models, trial, sample)[0],
        notes=(*notes, *screening, *imputing, *observing, *regressor.notes),
        prefitted=(baseline, replace(rest, stages=(ode_visits, *rest.stages))),
    )
