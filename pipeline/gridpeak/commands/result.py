"""What a command returns."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import pyarrow as pa
lazy import pandas as pd

from gridpeak.evaluation.examples import read_examples
from gridpeak.evaluation.findings import Findings
from gridpeak.model.format import load_model
from gridpeak.options.keywords import Path
from gridpeak.storage import manifest
from gridpeak.storage.frames import FrameKind
from gridpeak.storage.location import Location
from gridpeak.storage.manifest import EXAMPLES, LABELS, REPORT, SUMMARY, WORK
from gridpeak.storage.temporary import TemporaryOutput
from gridpeak.text.verdict import headline
from gridpeak_algorithms.choices import Projection
from gridpeak_algorithms.errors import InputError
lazy from gridpeak.report import card, page


@dataclass(frozen=True)
class Home:
    """Where a result lies, and how its rows go back to the user."""

    folder: Location
    labels: tuple[Location, ...] = ()
    kind: FrameKind = field(default_factory=FrameKind)
    temporary: TemporaryOutput | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Result(Findings):
    """What a command found, and where it wrote it. In a notebook it shows as a table.

    It can stand for its OUTPUT wherever a model is asked for, as in `predict(result, frame)`.

    Attributes
    ----------
    model : Model
        The fitted model.
    summary : dict
        The content of `summary.json`.
    compared : tuple of Model
        After `compare`, the model of each algorithm.
    output : str
        The OUTPUT folder, as an absolute path or a URL. If none was named, it is a temporary
        folder that lasts as long as this result.
    label_files : tuple of str
        The Parquet files of the labelled rows. Reading these gives this whole result or an error,
        even if another run replaces it meanwhile.
    _home, _examples : internal
        Not for users.

    Examples
    --------
    >>> result = gridpeak.run("data/sample", features="x,y", algorithm="kmeans", k=3)
    >>> list(result.clusters.columns)
    ['size', 'weight', 'radius', 'silhouette', 'centre_x', 'centre_y', 'stability', 'valley']
    """

    output: str
    label_files: tuple[str, ...] = ()
    _home: Home | None = None
    _examples: pa.Table | None = None

    @classmethod
    def load(
        cls, output: Path | Location, storage_options: Mapping[str, Any] | None = None
    ) -> Self:
        """Open the result in an earlier OUTPUT.

        Parameters
        ----------
        output : str or path-like
            The folder or URL.
        storage_options : dict, optional
            fsspec's options for a URL.

        Returns
        -------
        Result
            Of a comparison, only the saved model comes back.
        """
        folder = Location.of(output, storage_options)
        with folder.errors("read"):
            marker = manifest.marker(folder)
            model, summary = load_model(folder), json.loads((folder / SUMMARY).read())
            names = manifest.listed(marker) or [
                f"{LABELS}/{one}" for one in (folder / LABELS).files()
            ]
            examples = read_examples(folder / EXAMPLES) if EXAMPLES in names else None
            if manifest.marker(folder) != marker or (not marker and (folder / WORK).exists()):
                raise InputError(f"a run is replacing the result in {folder}; try again after it")
        files = tuple(folder / name for name in names if name.startswith(f"{LABELS}/"))
        home = Home(folder, files)
        return cls(model, summary, (), str(folder), tuple(map(str, files)), home, examples)

    @property
    def n_clusters(self) -> int:
        """The number of clusters, without the noise."""
        return self.summary["n_clusters"]

    @property
    def verdict(self) -> str | None:
        """One of "distinct", "overlapping" and "continuous"; None if no rows were judged."""
        return self.summary.get("verdict")

    @property
    def scores(self) -> dict[str, float | None]:
        """The silhouette and other scores by name; None where one is undefined."""
        return self.summary["scores"]

    @property
    def labels_path(self) -> str:
        """The folder of labelled rows that `run`, `predict` and `update` write."""
        return f"{self._lasting_output()}/{LABELS}"

    @property
    def report_path(self) -> str:
        """The report, unless the command was `predict` or was told to write none."""
        return f"{self._lasting_output()}/{REPORT}"

    @property
    def clusters(self) -> pd.DataFrame:
        """A pandas DataFrame of the listed clusters by id, with a column `centre_x` for each x."""
        listed, names = self.summary["clusters"], self.model.reader.names
        table = pd.DataFrame(listed, columns=["id", "size", "weight", "radius", "silhouette"])
        centres = pd.DataFrame([one["centre"] for one in listed], columns=names)
        judged = pd.DataFrame(listed, columns=["stability", "valley"], dtype=float)
        return table.join([centres.add_prefix("centre_"), judged]).set_index("id")

    @property
    def profiles(self) -> pd.DataFrame:
        """A pandas DataFrame with a row for each cluster, for "noise" and for "all".

        Its columns are pairs such as `("spend", "median")`, so `profiles["spend"]` is one column's.
        """
        whole = self.summary.get("profiles", {})
        groups = {one["id"]: one for one in self.summary["clusters"]}
        groups |= {name: whole[name] for name in ("noise", "all") if whole.get(name)}
        rows = [
            {("size", ""): one["size"], ("weight", ""): one["weight"]}
            | {(a, b): x for a, entry in one.get("profile", {}).items() for b, x in entry.items()}
            for one in groups.values()
        ]
        table = pd.DataFrame(rows, pd.Index(list(groups), object, name="cluster"))
        return table.set_axis(pd.MultiIndex.from_tuples(table.columns, names=[None, None]), axis=1)

    @property
    def examples(self) -> pd.DataFrame:
        """A pandas DataFrame of the most typical rows of each cluster, the most typical first."""
        return self._require_examples().to_pandas()

    def labels(self) -> Any:
        """Give the labelled rows, in the order of the input.

        Returns
        -------
        DataFrame
            The kept columns and `cluster`, in the kind of frame that the input was, and lazy if
            that was. For files it is a pandas DataFrame, so the rows must fit in memory.
        """
        if not (home := self._home) or not home.labels:
            raise InputError(_NO_LABELS)
        if home.kind.is_lazy:
            self._lasting_output()
        with home.folder.errors("read the labels in"):
            return home.kind.read(home.folder / LABELS, home.labels)

    def report(self, projection: Projection = "auto", *, examples: bool = False) -> str:
        """Draw the report again.

        Parameters
        ----------
        projection : {"auto", "pca", "umap", "tsne"}, default="auto"
            How more than two features are mapped.
        examples : bool, default=False
            Show the example rows of each cluster.

        Returns
        -------
        str
            One self-contained HTML page.
        """
        if not self.summary["n_rows"]:
            raise InputError("this result has no rows to draw; see the report of the model's fit")
        return page(self, projection, self._require_examples() if examples else None)

    def _lasting_output(self) -> str:
        """For a path or a lazy frame, which may well outlive this result."""
        if self._home and self._home.temporary:
            self._home.temporary.keep_until_exit()
        return self.output

    def _require_examples(self) -> pa.Table:
        if self._examples is None:
            raise InputError(_NO_LABELS)
        return self._examples

    def __fspath__(self) -> str:
        return self.output

    def __repr__(self) -> str:
        return f"<Result: {headline(self.summary)}, in {self.output}>"

    def _repr_html_(self) -> str:
        return card(self)


_NO_LABELS = "this result has no labelled rows; use `gridpeak.run`, or `gridpeak.predict` with it"
