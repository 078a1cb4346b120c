"""The steps of a repair, in order: a pure function of a model, a target, options and a plan."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import onnx
import onnx_ir as ir

from doctor.rules.catalogue.lower import unsupported
from doctor.rules.catalogue.shapes import computed_shapes
from doctor.rules.catalogue.whole_model import (
    blockers,
    constant_inputs,
    dead_channels,
    dead_nodes,
    dimensions,
    empty_ports,
    floats,
    functions,
    inputs,
    layout,
    names,
    outputs,
    seams,
    suspects,
    text,
)
from doctor.rules.engine import loading, varying_outputs
from doctor.rules.engine.rule import Phase
from doctor.rules.engine.sweep import BrokenNode, Sweeper
from doctor.rules.engine.varying_outputs import OutputNames
from doctor.rules.engine.workspace import Workspace
from doctor.rules.errors import (
    CannotExport,
    Declined,
    InvalidModelError,
    OptionError,
    RuleFault,
    RulesError,
)
from doctor.rules.graph.analyses.intervals import Interval
from doctor.rules.graph.analyses.readers import Readers
from doctor.rules.graph.builder import Builder
from doctor.rules.graph.folding import byte_size
from doctor.rules.graph.views import Array
from doctor.rules.integer_forms.search import use_integer_kernels
from doctor.rules.lengths.extents import find_extents
from doctor.rules.options import Options, Plan
from doctor.rules.registry import all_rules, find_rule
from doctor.rules.result import Repair, is_quantized
from doctor.rules.rewrites.grids import BYTES
from doctor.rules.target import Target

_MOST_ROUNDS = 50


@dataclass
class _Draft:
    """The graph as given, with its shapes known and its constants folded."""

    sweeper: Sweeper
    output_names: OutputNames
    constants: dict[str, Array]
    chains: list[computed_shapes.Chain]
    still_open: list[dimensions.OpenDimension]
    had_open_dimensions: bool


_Normalise = Callable[..., _Draft]


def repair(
    model: onnx.ModelProto,
    target: Target,
    options: Options | None = None,
    plan: Plan = (),
    base_dir: Path | None = None,
) -> Repair:
    """Raises RulesError. `base_dir` is where the model's external data lies."""
    options = options or Options()
    for name in options.ignore:
        if find_rule(name, options.rules).is_required:
            raise OptionError(f"--ignore {name}: nothing can be exported without this rule")
    try:
        return _repair(partial(_normalise, model, target, plan, base_dir), options, plan)
    except CannotExport as obstacle:
        detail, advice = str(obstacle), obstacle.advice
    except RuleFault as fault:
        detail, advice = f"{fault}. This is a bug in doctor", "cut the model with --outputs"
    space = loading.empty_workspace(model, target, options)
    space.block(blockers.UNSUPPORTED_MODEL, (), detail, advice)
    return Repair(Sweeper(space, [], plan), OutputNames([], [], {}), {}, [])


def _repair(normalise: _Normalise, options: Options, plan: Plan) -> Repair:
    try:
        draft = _with_the_branches_that_fit(normalise, options)
    except InvalidModelError as broken:
        return _blame_the_sizes(normalise, options, broken)
    space = expressions = draft.sweeper.space
    if draft.chains and draft.had_open_dimensions and not options.keep_dynamic:
        with suppress(RulesError):  # the expressions only make a finding clearer
            expressions = normalise(replace(options, keep_dynamic=True)).sweeper.space
    computed_shapes.report(space, draft.chains, expressions)
    _survey(draft.sweeper)
    extents = find_extents(space)
    if draft.still_open and not options.keep_dynamic:
        dimensions.block(space, draft.still_open)
    elif _rewrite(draft, plan) and is_quantized(space) and not space.target.keeps_small_types:
        space.notes[_cost_of_floats(space)] = None
    return Repair(draft.sweeper, draft.output_names, draft.constants, extents)


def _with_the_branches_that_fit(normalise: _Normalise, options: Options) -> _Draft:
    """A branch that is never taken with these inputs need not be valid for them."""
    try:
        return normalise(options)
    except InvalidModelError as broken:
        with suppress(InvalidModelError):
            return normalise(options, computes_both_branches=False)
        raise broken from None


def _blame_the_sizes(normalise: _Normalise, options: Options, broken: InvalidModelError) -> Repair:
    """Raises, unless the sizes that do not fit are doctor's own guess."""
    are_given = bool(options.shapes or options.dims or options.ranges)
    try:
        free = normalise(
            replace(options, shapes={}, dims={}, ranges={}, keep_dynamic=False), guessing=are_given
        )
    except RulesError:
        free = None
    if are_given and isinstance(broken, BrokenNode):
        hints = dimensions.size_hints(free.sweeper.space, free.still_open) if free else []
        raise OptionError("; ".join([f"the sizes given do not fit: {broken}", *hints])) from None
    if are_given or free is None or not free.still_open:
        raise broken
    dimensions.block(free.sweeper.space, free.still_open, f"with a guess, {broken}")
    return Repair(free.sweeper, free.output_names, free.constants, [])


def _normalise(
    model: onnx.ModelProto,
    target: Target,
    plan: Plan,
    base_dir: Path | None,
    options: Options,
    guessing: bool = True,
    computes_both_branches: bool = True,
) -> _Draft:
    """`guessing` pins the batch to 1, and takes a size of 0 at its word."""
    space = loading.open_workspace(model, target, options, base_dir)
    space.g.context.repair_body = partial(_repair_body, model, options)
    functions.inline(space)
    loading.sort_nodes(space.graph)
    loading.set_versions(space.model)
    names.report_collisions(space)
    loading.forget_annotations(space)
    output_names = [space.originals.get(value) or "" for value in space.graph.outputs]
    floats.spell_out_casts_to_halves(space, model)
    constants = constant_inputs.bind_constants(space)
    guessing = guessing and not options.keep_dynamic
    if guessing:
        constants |= empty_ports.leave_out_inputs(space)
    floats.narrow_inputs(space)
    unknown = dimensions.apply_given_sizes(space)
    still_open = dimensions.pin_batch(space, unknown) if guessing else unknown
    dimensions.pin(space, still_open, {each.key: each.symbol for each in still_open})
    space.g.context.has_open_dimensions = bool(still_open)
    space.g.context.computes_both_branches = computes_both_branches
    for value in space.graph.inputs:
        if bounds := options.values.get(value.name or ""):
            space.g.ranges.declared[value] = Interval(*bounds)
    dead_nodes.remove(space)
    text.as_indices(space)
    chains = computed_shapes.find(space)
    if not still_open:
        dimensions.give_ranges(space)
    sweeper = Sweeper(space, all_rules(options.rules), plan)
    sweeper.sweep()
    floats.narrow_outputs(sweeper)
    seams.place(space)
    space.g.ranges.survey(space.nodes())
    space.g.analysis(Readers).forget()
    given = OutputNames(output_names, output_names, {})
    return _Draft(sweeper, given, constants, chains, still_open, bool(unknown))


def _repair_body(
    model: onnx.ModelProto, options: Options, g: Builder, body: onnx.GraphProto, trips: int
) -> ir.Graph:
    own = Options(
        narrows_doubles=options.narrows_doubles,
        ignore=options.ignore | {seams.CLOSE_SELECTION.name},
        rules=options.rules,
        values={body.input[0].name: (0, trips - 1)},
    )
    try:
        alone = onnx.helper.make_model(body, opset_imports=model.opset_import)
        return repair(alone, g.target, own).as_body(g)
    except InvalidModelError as error:
        raise Declined(f"its body does not take its first state: {error}") from error


def _survey(sweeper: Sweeper) -> None:
    """The findings are about the graph as given, so they are all made before it is rewritten."""
    sweeper.survey(Phase.LOWER, Phase.GUARD)
    layout.survey(sweeper.space)
    outputs.survey(sweeper.space)
    inputs.survey(sweeper.space)


def _rewrite(draft: _Draft, plan: Plan) -> bool:
    """True if the graph is ready for the exporter."""
    sweeper, space, is_static = draft.sweeper, draft.sweeper.space, not draft.still_open
    sweeper.sweep(Phase.FUSE)
    dead_channels.remove(sweeper)
    sweeper.reports_findings = False
    for _ in range(_MOST_ROUNDS):
        if not sweeper.sweep(Phase.FUSE, Phase.LOWER):
            break
    else:
        raise sweeper.loop_error()
    if blockers.report(sweeper, is_static):
        return False
    if is_static:
        empty_ports.give_outputs_a_count(space, draft.output_names.given)
    draft.output_names = varying_outputs.unwrap(space, draft.output_names.given)
    outputs.separate(space, draft.output_names.computed, is_static)
    if not is_static:
        dimensions.keep_open(space)
        return False
    has_bytes = is_quantized(space) or any(value.dtype in BYTES for value in space.graph.inputs)
    if has_bytes and space.target.keeps_small_types:
        use_integer_kernels(space)
    suspects.treat_chosen(sweeper, plan)
    unsupported.lower_late_nodes(sweeper)
    layout.place_fences(sweeper)
    inputs.share_integer_inputs(space)
    sweeper.sweep(Phase.GUARD)
    return not unsupported.block_what_is_illegal(sweeper)


def _cost_of_floats(space: Workspace) -> str:
    weights = {
        v for n in space.graph for v in n.inputs if v is not None and v.const_value is not None
    }
    before, after = space.stored_bytes / 1024, sum(map(byte_size, weights)) / 1024
    return (
        "The model is quantized, and fixed.onnx computes it in float32. With Aidge's own kernels "
        f"it is no faster than a float model, and its weights take {after:,.1f} KiB of flash "
        f"instead of {before:,.1f} KiB. doctor's tuned kernels keep them small."
    )
