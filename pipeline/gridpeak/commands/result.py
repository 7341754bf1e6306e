"""What a command returns."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from gridpeak.evaluation.findings import Findings
from gridpeak.model.format import load_model
from gridpeak.options.keywords import Path
from gridpeak.storage import manifest
from gridpeak.storage.location import Location
from gridpeak.storage.manifest import LABELS, REPORT, SUMMARY, WORK
from gridpeak.text.sentences import headline
from gridpeak_algorithms.choices import Projection
from gridpeak_algorithms.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Result(Findings):
    """What a command found, and where it wrote it. In a notebook it shows as a table.

    Attributes
    ----------
    model : Model
        The fitted model.
    summary : dict
        The content of `summary.json`.
    compared : tuple of Model
        After `compare`, the model of each algorithm.
    output : str
        The OUTPUT folder, as an absolute path or a URL.
    label_files : tuple of str
        The Parquet files of the labelled rows. Reading these gives this whole result or an error,
        even if another run replaces it meanwhile.

    Examples
    --------
    >>> result = gridpeak.run("data/sample", "out", features="x,y", algorithm="kmeans", k=3)
    >>> list(result.clusters.columns)
    ['size', 'weight', 'radius', 'silhouette', 'centre_x', 'centre_y']
    """

    output: str
    label_files: tuple[str, ...] = ()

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
            if manifest.marker(folder) != marker or (not marker and (folder / WORK).exists()):
                raise InputError(f"a run is replacing the result in {folder}; try again after it")
        files = [str(folder / name) for name in names if name.startswith(f"{LABELS}/")]
        return cls(model, summary, (), str(folder), tuple(files))

    @property
    def n_clusters(self) -> int:
        """The number of clusters, without the noise."""
        return self.summary["n_clusters"]

    @property
    def scores(self) -> dict[str, float | None]:
        """The silhouette and other scores by name; None where one is undefined."""
        return self.summary["scores"]

    @property
    def labels_path(self) -> str:
        """The folder of labelled rows that `run`, `predict` and `update` write."""
        return f"{self.output}/{LABELS}"

    @property
    def report_path(self) -> str:
        """The report, unless the command was `predict` or was told to write none."""
        return f"{self.output}/{REPORT}"

    @property
    def clusters(self) -> "pd.DataFrame":
        """A pandas DataFrame of the listed clusters by id, with a column `centre_x` for each x."""
        import pandas as pd

        listed, names = self.summary["clusters"], self.model.reader.names
        table = pd.DataFrame(listed, columns=["id", "size", "weight", "radius", "silhouette"])
        centres = pd.DataFrame([one["centre"] for one in listed], columns=names)
        table = table.join(centres.add_prefix("centre_"))
        if self.model.stability is not None:
            table["stability"] = pd.Series([one["stability"] for one in listed], dtype=float)
        return table.set_index("id")

    def report(self, projection: Projection = "pca") -> str:
        """Draw the report again.

        Parameters
        ----------
        projection : {"pca", "tsne"}, default="pca"
            How more than two features are mapped.

        Returns
        -------
        str
            One self-contained HTML page.
        """
        from gridpeak.report import page

        return page(self, projection)

    def __repr__(self) -> str:
        return f"<Result: {headline(self.summary)}, in {self.output}>"

    def _repr_html_(self) -> str:
        from gridpeak.report import card

        return card(self)
