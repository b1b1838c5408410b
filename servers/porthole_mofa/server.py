"""The MCP server: its tools, resources and prompt.

The cohort and the science libraries load behind the handshake, and serve one answer at a time.
"""

import json
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Annotated, Any, Literal

from anyio import to_thread
from mcp import MCPError, types
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ResourceError, ToolError
from mcp.types import CallToolResult, Completion, CompletionArgument, TextContent
from pydantic import Field

import porthole_mofa as science
from porthole_mofa import answers
from porthole_mofa.errors import ChoiceError, MofaError, listing, say
from porthole_mofa.sources import Outline

# The science modules load behind the handshake.
if TYPE_CHECKING:
    from porthole_mofa.cohort import Cohort
    from porthole_mofa.figures import FigureRows
else:
    Cohort = FigureRows = Any

METHODS_KEY = "porthole/methods"
NO_VALUES_KEY = "porthole/no_values"  # on an error that names only columns, views or factors
NAMES_KEY = "porthole/columns"  # on a property whose examples are such names
COLUMN_URI = "mofa://columns/{column}"
QUIET_SECONDS = 0.5


class _WrongChoice(ToolError):
    pass


class Worker:
    def __init__(self, load: Callable[[], Cohort]) -> None:
        self._load = load
        # Two threads that import numpy or scipy at once can see them half initialised.
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._warmed = False
        self._methods: list[str] = []

    @contextmanager
    def cohort(self) -> Iterator[Cohort]:
        with self._lock:
            try:
                yield self._load()
            except MofaError as error:
                if error.public != str(error):
                    say(f"porthole-mofa: {error}")
                kind = _WrongChoice if isinstance(error, ChoiceError) else ToolError
                raise kind(error.public) from None

    def methods(self) -> list[str]:
        with self.cohort() as cohort:
            self._methods = self._methods or science.methods.paragraphs(cohort)
        return self._methods

    def features(self, typed: str) -> list[str]:
        """Those whose name starts so, with or without the view's."""
        with self.cohort() as cohort:
            names = (f"{view}:{name}" for view, own in cohort.features.items() for name in own)
            return [name for name in names if f":{typed}" in f":{name}".casefold()]

    async def warm_when_quiet(self, ctx: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        """Middleware that loads the libraries at a pause in the requests, as imports block them."""
        self._cancel()
        try:
            return await call_next(ctx)
        finally:
            self._cancel()
            if not self._warmed:
                self._timer = threading.Timer(QUIET_SECONDS, self._warm)
                self._timer.daemon = True
                self._timer.start()

    def _cancel(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _warm(self) -> None:
        steps: list[Callable[[Cohort], object]] = [
            lambda cohort: cohort.feature_rows,
            lambda _: import_module("porthole_mofa.pictures"),
            lambda _: import_module("scipy.special"),
            lambda cohort: science.classifier.evaluate(cohort),
            lambda _: import_module("pandas"),
        ]
        try:
            with self._lock:
                self._load()
        except MofaError as error:
            say(f"porthole-mofa: {error}")
            steps = []
        for step in steps:
            # A request starts a new timer, which takes over after it has been answered.
            if self._timer is not threading.current_thread() or self._timer.finished.is_set():
                return
            with suppress(ToolError), self.cohort() as cohort:  # The tool that needs it reports it.
                step(cohort)
        self._warmed = True


Patients = Literal["all", "training"] | None
Name = str | None
Names = tuple[str, ...] | str
Kind = Literal["auto", "categorical", "numeric"]
FeatureCount = Annotated[int, Field(ge=1, le=200, description="Features at each end.")]
BarCount = Annotated[int, Field(ge=1, le=25, description="Features at each end.")]
READ_ONLY = types.ToolAnnotations(
    read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False
)


class _Server(MCPServer):
    worker: Worker

    async def call_tool(self, *arguments: Any, **options: Any) -> Any:
        """Make an answer one block of JSON, and attach the methods for a client's export.

        The SDK would give each item of a list a block of its own.
        """
        try:
            result = await super().call_tool(*arguments, **options)
        except ToolError as error:
            if not isinstance(error.__cause__, _WrongChoice):
                raise
            said = TextContent(type="text", text=str(error))
            return CallToolResult(content=[said], is_error=True, _meta={NO_VALUES_KEY: True})
        assert isinstance(result, CallToolResult)  # No tool asks for input.
        if result.structured_content:
            answer = result.structured_content.get("result", result.structured_content)
            text = json.dumps(answer, indent=2, ensure_ascii=False)
            result.content = [TextContent(type="text", text=text)]
        result.meta = {METHODS_KEY: await to_thread.run_sync(self.worker.methods)}
        return result


def build_server(
    outline: Outline, worker: Worker, gene_sets: list[str], per_patient: bool = False
) -> MCPServer:
    label = f"the label {outline.label!r}" if outline.label else "the label (none is set)"
    server = _Server(
        "porthole-mofa",
        instructions=(
            f"A fitted MOFA multi-omics model: {outline.factor_range}, over the views "
            f"{listing(outline.views)}. 'Subtype' in a tool's name means {label}. A factor's sign "
            "and number are arbitrary. Answers never name a patient. Ranked rows come best first. "
            "Pass on a row's caution."
        ),
        log_level="WARNING",
        middleware=[worker.warm_when_quiet],
    )
    server.worker = worker
    fields = _fields(outline, gene_sets)
    choices = {
        "factor": outline.factor_range,
        "view": listing(outline.views),
        "gene_sets": listing(gene_sets),
        "kind": "auto, categorical, numeric",
        "sign": "all, positive, negative",
        "patients": "all, training; by default as the model was set up",
    }

    def tool(function: Callable[..., Any], *further: Parameter) -> None:
        """Offer a function of the cohort. Its parameters are described by their names."""

        def call(patients: str | None = None, **arguments: Any) -> Any:
            with worker.cohort() as cohort:
                return function(cohort.using(patients), **arguments)

        whole = signature(function)
        _, *own = *whole.parameters.values(), *further
        text = " ".join(str(function.__doc__).split()).replace("LABEL", label)
        for at, option in enumerate(own):
            if field := fields.get(option.name):
                own[at] = option.replace(annotation=Annotated[option.annotation, field])
            if option.name in choices:
                default = f"; by default {option.default}" * isinstance(option.default, str)
                text += f" {option.name}: {choices[option.name]}{default}."
        vars(call)["__signature__"] = whole.replace(parameters=own)
        call.__name__ = function.__name__
        server.add_tool(call, description=text, annotations=READ_ONLY)

    def tool_on_patients(function: Callable[..., Any]) -> None:
        """Its caller may also choose whether held-out patients take part."""
        kind = Parameter.POSITIONAL_OR_KEYWORD
        tool(function, Parameter("patients", kind, default=None, annotation=Patients))

    @tool
    def data_summary(cohort: Cohort) -> answers.DataSummary:
        """Patients and features in each view, and patients in each group of LABEL."""
        return science.factors.data_summary(cohort)

    @tool
    def split_summary(cohort: Cohort) -> answers.SplitSummary:
        """The sizes of the training and held-out sets, and the features that the model uses."""
        return science.factors.split_summary(cohort)

    @tool
    def active_factors(cohort: Cohort) -> answers.ActiveFactors:
        """The factors that explain a useful amount of variance, and R2 summed over views."""
        return cohort.marked(science.factors.active_factors(cohort))

    @tool
    def factor_view_r2(cohort: Cohort, factor: str) -> answers.FactorR2:
        """The percent of each view's variance that one factor explains."""
        return cohort.marked(science.factors.factor_view_r2(cohort, factor))

    @tool
    def factor_subtype_association(cohort: Cohort) -> list[answers.Association]:
        """Active factors ranked by how closely they track LABEL: eta squared, from 0 to 1,
        on the training patients."""
        return cohort.marked(science.associations.with_label(cohort))

    @tool
    def top_features_for_factor(
        cohort: Cohort, factor: str, view: str = outline.default_view, n: FeatureCount = 5
    ) -> answers.TopFeatures:
        """The features with the strongest negative and positive weights on a factor: top_negative
        and top_positive map names to weights, largest in size first. Search the literature by their
        gene symbols; null means a feature has none."""
        return cohort.marked(science.factors.top_features(cohort, factor, view, n))

    @tool
    def classify_subtype_from_factors(cohort: Cohort) -> answers.Classification:
        """How well the factors predict LABEL for held-out patients, and the commonest mistake."""
        return science.classifier.classification(cohort)

    @tool
    def train_vs_test_subtype_association(cohort: Cohort) -> list[answers.HeldOutAssociation]:
        """Whether each factor's link to LABEL holds in held-out patients: eta squared in both
        sets."""
        return cohort.marked(science.associations.train_and_test(cohort))

    @tool
    def variance_explained(cohort: Cohort) -> answers.VarianceExplained:
        """The percent of variance explained, for every factor and view and by all factors
        together, and the correlations between factors."""
        return cohort.marked(science.factors.variance_explained(cohort))

    @tool
    def metadata_columns(cohort: Cohort) -> list[answers.ColumnSummary]:
        """The patients' metadata columns, each with its kind and a summary."""
        return science.associations.metadata_columns(cohort)

    @tool_on_patients
    def factor_metadata_association(
        cohort: Cohort, column: Name = None, kind: Kind = "auto", adjust: Names = ()
    ) -> answers.Associations:
        """Every factor's association with a column or a feature, smallest p first, with corrected
        p-values. With no column: against every column, with one correction over all."""
        return cohort.marked(science.associations.with_column(cohort, column, kind, _all(adjust)))

    @tool_on_patients
    def factor_survival(
        cohort: Cohort,
        time: Name = None,
        event: Name = None,
        adjust: Names = (),
        event_value: Name = None,
        together: Names = (),
    ) -> answers.Survival:
        """Each factor's hazard ratio per SD from a Cox model, best first, with corrected p-values
        and the covariates' hazard ratios. low and high bound a 95% interval. Use it for any time to
        an event, such as death or relapse. It needs no argument if the cohort has an endpoint."""
        endpoint = cohort.endpoint(time, event, event_value)
        answer, _ = science.survival.hazards(cohort, endpoint, _all(adjust), _all(together))
        return cohort.marked(answer)

    @tool
    def factor_enrichment(
        cohort: Cohort,
        factor: str,
        view: str = outline.default_view,
        gene_sets: str = gene_sets[0],
        sign: Literal["all", "positive", "negative"] = "all",
        n: Annotated[int, Field(ge=1, le=200, description="Sets to list.")] = 10,
    ) -> answers.Enrichment:
        """The pathways whose genes weigh most on a factor, best first, with corrected p-values. A
        set's end is positive, negative or both: where its genes lie. It runs here, so no gene list
        needs to go to another service."""
        answer = science.enrichment.factor_enrichment(cohort, factor, view, gene_sets, sign, n)
        return cohort.marked(answer)

    @tool_on_patients
    def factor_by_group(cohort: Cohort, factor: str, column: Name = None) -> answers.FactorByGroup:
        """A factor's mean and SD in each group of a column, by default LABEL. It tells which
        groups lie at the factor's positive and negative ends."""
        return cohort.marked(science.groups.factor_by_group(cohort, factor, column))

    @tool
    def feature_weights(cohort: Cohort, feature: str, view: Name = None) -> answers.FeatureWeights:
        """One feature's weight on every factor, in one view or in all that have it."""
        return cohort.marked(science.factors.feature_weights(cohort, feature, view))

    @tool
    def confusion_matrix(cohort: Cohort) -> answers.Confusion:
        """True against predicted groups of LABEL for held-out patients, with 95% intervals on
        the scores."""
        return science.classifier.confusion(cohort)

    @tool
    def plot_variance_explained(cohort: Cohort) -> CallToolResult:
        """A heat map (PNG) of the variance explained, by factor and view."""
        return _picture(science.pictures.variance_explained(cohort))

    @tool_on_patients
    def plot_factor_by_subtype(cohort: Cohort, factor: str, column: Name = None) -> CallToolResult:
        """A picture (PNG) of a factor's values in each group of a column, by default LABEL."""
        return _picture(science.pictures.by_group(cohort, factor, column))

    @tool
    def plot_top_weights(
        cohort: Cohort, factor: str, view: str = outline.default_view, n: BarCount = 5
    ) -> CallToolResult:
        """A bar chart (PNG) of the strongest weights on a factor."""
        return _picture(science.pictures.top_weights(cohort, factor, view, n))

    @tool
    def plot_confusion_matrix(cohort: Cohort) -> CallToolResult:
        """A heat map (PNG) of true against predicted groups of LABEL for held-out patients."""
        return _picture(science.pictures.confusion(cohort))

    @tool_on_patients
    def plot_survival(
        cohort: Cohort,
        factor: Name = None,
        time: Name = None,
        event: Name = None,
        event_value: Name = None,
    ) -> CallToolResult:
        """Kaplan-Meier curves (PNG) of the patients above and below a factor's median. By default
        the factor is the first of factor_survival, and the endpoint is the cohort's."""
        endpoint = cohort.endpoint(time, event, event_value)
        chart = science.pictures.survival(cohort, factor, endpoint, per_patient)
        return _picture(chart, per_patient)

    first, second = outline.factors[0], outline.factors[:2][-1]

    def plot_samples(
        cohort: Cohort, x: str = first, y: str = second, colour: Name = None
    ) -> CallToolResult:
        """A point for each patient (PNG), which only the user sees. x, y and colour are factors,
        columns or features. The colour is by default LABEL."""
        return _picture(science.pictures.samples(cohort, x, y, colour), True)

    if per_patient:
        tool_on_patients(plot_samples)

    def read(text: Callable[[Cohort], str]) -> str:
        try:
            with worker.cohort() as cohort:
                return text(cohort)
        except ToolError as error:
            raise ResourceError(str(error)) from error

    @server.resource("mofa://summary", mime_type="application/json")
    def summary() -> str:
        """The cohort and its model at a glance."""
        return read(lambda cohort: json.dumps(science.factors.summary(cohort), indent=2))

    @server.resource("mofa://methods", mime_type="text/plain")
    def methods() -> str:
        """How the model was fitted and is analysed, with versions, seed and hashes, for a paper."""
        return read(lambda cohort: "\n\n".join(science.methods.paragraphs(cohort)))

    @server.resource(COLUMN_URI, mime_type="application/json")
    def column(column: str) -> str:
        """The kind and a summary of one column, factor or feature."""
        return read(lambda c: json.dumps(science.associations.describe(c, c.column(column))))

    @server.prompt()
    def interpret_factor(factor: Annotated[str, fields["factor"]]) -> str:
        """Interpret one factor from its views, its link to the labels and its top features."""
        try:
            return _interpretation(outline, outline.factors[outline.factor(factor)])
        except MofaError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from error

    @server.completion()  # type: ignore[no-untyped-call, untyped-decorator]
    async def complete(_ref: object, argument: CompletionArgument, _context: object) -> Completion:
        typed = argument.value.casefold()
        names = outline.columns * (argument.name == "column") + outline.factors
        found = [name for name in names if typed in name.casefold()]
        if argument.name == "column" and len(typed) > 1:
            found += await to_thread.run_sync(worker.features, typed)
        return Completion(values=found[:100])

    return server


def _fields(outline: Outline, gene_sets: list[str]) -> dict[str, Any]:
    """What a parameter of each name means. Not enums: the server takes "2" for "Factor2"."""

    def one_of(names: list[str]) -> Any:
        return Field(description=f"One of: {listing(names)}.", examples=names)

    def columns(about: str) -> Any:
        # MCP completes only prompts and resources, so a form is pointed to the columns' template.
        marks: Any = {"x-completion": {"uri": COLUMN_URI, "argument": "column"}, NAMES_KEY: True}
        return Field(description=about, examples=outline.columns[:50], json_schema_extra=marks)

    text_or_number = partial(Field, coerce_numbers_to_str=True)
    column = columns("A column from metadata_columns, a factor, or VIEW:FEATURE.")
    return dict.fromkeys(["column", "x", "y", "colour"], column) | {
        "factor": text_or_number(description=f"{outline.factor_range}.", examples=outline.factors),
        "view": one_of(outline.views),
        "gene_sets": one_of(gene_sets),
        "feature": Field(description="A feature's name, gene symbol or Ensembl id."),
        "kind": Field(description="Whether to test the column as groups or as numbers."),
        "sign": Field(description="Both ends of the factor together, or one."),
        "adjust": columns("Columns, factors or features to adjust for, as in age,batch."),
        "time": columns("The column of times. By default that of the cohort's endpoint."),
        "event": columns("The column that says whether the event happened."),
        "event_value": text_or_number(
            description="The value that means it did, if that is unclear."
        ),
        "together": Field(description="Factors to put in one model, as in 1,3; or `active`."),
        "patients": Field(description="Whether held-out patients take part. The answer says."),
    }


def _all(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names


def _picture(chart: FigureRows, is_for_user: bool = False) -> CallToolResult:
    """The picture and its words: a client cannot trace a name that it sees only as pixels."""
    image = Image(data=chart.png(), format="png").to_image_content()
    words = TextContent(type="text", text=science.pictures.words(chart))
    if not is_for_user:
        return CallToolResult(content=[image, words])
    image.annotations = words.annotations = types.Annotations(audience=["user"])
    notice = [f"{chart.title}. Only the user sees it: it shows single patients.", *chart.cautions]
    return CallToolResult(content=[image, words, TextContent(text=" ".join(notice))])


def _interpretation(outline: Outline, factor: str) -> str:
    link = (
        f"Call factor_subtype_association and factor_by_group for its link to {outline.label}."
        if outline.label
        else "Call factor_metadata_association with no column, for its links to the metadata. "
        "If there is no metadata, say so."
    )
    return (
        f"Interpret {factor} of this MOFA model.\n"
        f"1. Call factor_view_r2 to see which views it explains ({listing(outline.views)}).\n"
        f"2. {link}\n"
        "3. Call top_features_for_factor for its top features in the views that it explains, "
        "and factor_enrichment where those are genes.\n"
        "Then give a short reading that is grounded in those results, and quote the numbers. "
        "Keep what they show apart from what you know or guess. The factor's sign is arbitrary, "
        "and an association is not a cause."
    )
