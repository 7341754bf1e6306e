"""Redraw the pictures of the docs: python docs/images/draw.py ../shared/data"""

import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure
from PIL import Image

import gridpeak
from gridpeak import plots


def save(figure: Figure, name: str) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110, bbox_inches="tight")
    small = Image.open(picture).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    small.save(Path(__file__).with_name(name), optimize=True)


def earthquakes(data: Path, output: Path) -> None:
    rows = data / "real" / "socal_earthquakes.parquet"
    result = gridpeak.run(rows, output, geo="latitude,longitude", keep="latitude")
    figure = Figure((8, 7))
    ax = plots.cluster_map(result, figure.subplots())
    ax.set_title(
        f"{result.summary['n_rows']:,} earthquakes in Southern California: "
        f"{result.n_clusters} clusters"
    )
    ax.set_xlabel("longitude\nData: Southern California Earthquake Data Center, Caltech/USGS")
    save(figure, "earthquakes.png")


def pc_charts(data: Path, output: Path) -> None:
    figure = Figure((9, 5.6), layout="constrained")
    options = {"algorithm": "spectral", "k": "2..7", "chart_features": "each", "truth": "label"}
    for name, axes in zip(("glass", "heart"), figure.subplots(2, 2), strict=True):
        result = gridpeak.sweep(data / "papers" / f"{name}.csv", output / name, **options)
        whole = [chart for chart in result.summary["feature_charts"] if chart["ks"][-1] == 7]
        for chart, ax in zip((whole[0], whole[-1]), axes, strict=True):
            plots.pc_chart(result, ax, features=chart["features"])
            ax.set_title(f"{name}, {ax.get_title()}", size=9)
    save(figure, "pc-charts.png")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        earthquakes(Path(sys.argv[1]), Path(folder) / "earthquakes")
        pc_charts(Path(sys.argv[1]), Path(folder))
