"""The text of the figures, read from their SVG files, and their page size."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from gliomorph.autoencoder.fidelity import DECODER_GRID
from gliomorph.core.errors import InputError
from gliomorph.core.tables import read_table, write_table
from gliomorph.figures import phase, style, survival
from gliomorph.figures.attractors import draw_attractors
from gliomorph.figures.forest import draw_cox_forest
from gliomorph.figures.layout import create_panels
from gliomorph.figures.registry import FIGURES, list_available_figures
from gliomorph.figures.render import render_figure
from gliomorph.figures.validation import draw_validation
from gliomorph.readers.tables.units import DAYS_PER_MONTH
from gliomorph.settings import Settings
from gliomorph.statistics.reliability import latent_correlations
from gliomorph.statistics.subjects import categorise_survival
from gliomorph.statistics.survival.clinical_associations import (
    build_survival_curves,
    summarise_clinical,
)
from gliomorph.statistics.survival.cox_table import build_cox_table
from gliomorph.statistics.survival.external_validation import validate_saved_models
from gliomorph.statistics.survival.risk_models import build_survival_file

STATISTICS = {"measures": ["roughness", "df"], "models": {"$mine$ <b>": ["roughness", "resection"]}}
SETTINGS = Settings().apply_overrides({"statistics": STATISTICS, "figures": {"dpi": 50}})
CONTEXT = style.FigureContext("averaged", 0.01, SETTINGS)
STUDY_FIGURES = list_available_figures({"dynamics", "training", "clinical"})
finished_group = pytest.mark.xdist_group("finished")


def create_cohort(seed, patient_count=80):
    """Return patients whose roughness shortens survival, and whose DF is nearly log volume."""
    rng = np.random.default_rng(seed)
    log_volume, roughness, direct = rng.normal(size=(3, patient_count))
    days, df = (
        rng.exponential(400, patient_count) / np.exp(0.8 * roughness),
        1.9 + 0.2 * log_volume + rng.normal(0, 0.02, patient_count),
    )
    table = pd.DataFrame(
        {"df": df, "df_paper": df, "log_volume": log_volume, "volume_ml": np.exp(log_volume)}
        | {
            "roughness": 0.1 + 0.02 * roughness,
            "age": rng.normal(60, 10, patient_count),
            "survival_days": days,
        }
        | {"lambda": rng.normal(0, 0.05, patient_count), "lambda_direct": 0.03 * direct, "event": 1}
        | {
            "subject": [f"{seed}-{i}" for i in range(patient_count)],
            "resection": rng.choice(["GTR", "STR"], patient_count),
        }
        | {"in_statistics": True, "in_survival": True, "grade": None, "model_flags": ""}
    )
    return table.assign(
        patient=table["subject"],
        lambda_paper=table["lambda"],
        lambda_direct_lower=table["lambda_direct"] - 0.01,
        lambda_direct_upper=table["lambda_direct"] + 0.01,
        survival_category=categorise_survival(
            table["survival_days"], table["event"], SETTINGS.statistics
        ),
    )


def read_svg_text(path):
    texts = ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")
    return " ".join("".join(text.itertext()) for text in texts)


def read_width_mm(path):
    return float(ElementTree.parse(path).getroot().get("width").removesuffix("pt")) * 25.4 / 72


def assert_not_clipped(path):
    pixels = np.asarray(Image.open(path).convert("L"))
    assert min(pixels[:, [0, -1]].min(), pixels[[0, -1]].min()) > 150, path.name


@pytest.fixture
def render_text(tmp_path):
    """A function that draws a figure from tables, after a TSV round trip, and returns its text."""

    def draw_and_read(function, *inputs, view=CONTEXT):
        def round_trip(table):
            write_table(tmp_path / "table.tsv", table)
            return read_table(tmp_path / "table.tsv")

        style.apply_style(view.figure_settings)
        figure = function(view, *(i if isinstance(i, dict) else round_trip(i) for i in inputs))
        style.save_figure(figure, [tmp_path / "figure.svg", tmp_path / "figure.png"], "")
        assert_not_clipped(tmp_path / "figure.png")
        draw_and_read.figure = figure
        return read_svg_text(tmp_path / "figure.svg") + "\nCaption: " + figure.note

    return draw_and_read


def test_kaplan_meier_known_effect_shows_cut_points_and_hazard_ratio(render_text):
    table = create_cohort(0)
    table = table.assign(progression_days=table["survival_days"] / 2, progression_event=1)
    clinical = summarise_clinical(table, SETTINGS.statistics)
    curves = build_survival_curves(table, SETTINGS.statistics, "averaged")
    text, high = (
        render_text(survival.draw_fig8_kaplan_meier, curves, clinical),
        table.nlargest(20, "roughness"),
    )
    months = np.sort(high["survival_days"])[9] / DAYS_PER_MONTH
    assert f"≥ {table['roughness'].quantile(0.75):.3g}; median {months:.1f} mo" in text
    assert float(re.search(r"Hazard ratio [\d.]+ \(([\d.]+) to", text)[1]) > 2
    text = render_text(survival.draw_kaplan_meier, curves, clinical)
    assert (text.count("Hazard ratio"), text.count("(progression)")) == (4, 2)
    assert f"median {months / 2:.1f} mo" in text


def test_cox_forest_collinear_term_is_marked(render_text):
    settings = SETTINGS.apply_overrides({"statistics": {"strata": ["site"]}})
    cox = build_cox_table(create_cohort(0).assign(site=["a", "b"] * 40), settings)
    assert "All terms together" not in render_text(draw_cox_forest, cox)
    models = {"forest_models": ["adjusted", "$mine$ <b>", "multivariable"]}
    context = style.FigureContext("averaged", 0.01, SETTINGS.apply_overrides({"figures": models}))
    text = render_text(draw_cox_forest, cox, view=context)
    assert "variance inflation over 5" in text.partition("Caption: ")[2]
    assert "variance inflation" not in text.partition("Caption: ")[0]
    first, custom = "Each measure adjusted for age and log volume, within each site", "“$mine$ <b>”"
    assert text.index(first) < text.index(custom) < text.index("All terms together")
    roughness, df = re.findall(r"(\d+\.\d\d) \(\S+ to \S+\) (†?)", text)[:2]
    expected = cox.query("model == 'adjusted' and term == 'roughness'")["hazard_ratio"].iloc[0]
    assert (roughness, df[1]) == ((f"{expected:.2f}", ""), "†")


def test_validation_several_models_shows_first_with_measure(render_text):
    saved = build_survival_file(create_cohort(0), SETTINGS)
    summary, patients = validate_saved_models(create_cohort(1), saved)
    text = render_text(draw_validation, summary, patients)
    row = summary.query("model == 'adjusted_roughness' and statistic == 'concordance'").iloc[0]
    assert f"{row['value']:.2f} ({row['lower']:.2f} to {row['upper']:.2f}), 80/80" in text
    assert "the model is that of roughness + age + log volume" in text
    assert "has no Cox models" in render_text(
        draw_validation, *validate_saved_models(create_cohort(1), None)
    )


def test_phase_map_both_exponents_has_direct_intervals_only(render_text):
    table = create_cohort(0)
    stable = (table["lambda_direct"] < -0.01).sum()
    text = render_text(phase.draw_fig4_phase_map, table, table[:0], view=CONTEXT.direct)
    assert f"Measured on the masks (sets the regimes) {stable} stable" in text
    ode, direct, _ = render_text.figure.axes
    assert [len(axes.collections) for axes in (ode, direct)] == [1, 2]
    assert np.allclose(ode.collections[0].get_array(), table["volume_ml"])
    assert "ODE" not in render_text(
        phase.draw_fig4_phase_map, table.assign(**{"lambda": np.nan}), table[:0]
    )


def test_survival_map_without_ode_uses_direct_exponent(render_text):
    table = create_cohort(0).assign(**{"lambda": np.nan})
    table.loc[:9, "in_survival"] = False
    short = (table["survival_days"][10:] <= 9 * DAYS_PER_MONTH).sum()
    text = render_text(phase.draw_fig9_survival_map, table)
    assert f"died within 9 months ({short})" in text
    assert "λ (direct)" in text


def test_attractors_two_penalties_share_colour_scale(render_text):
    x, y = np.mgrid[-2:2:8j, -2:2:8j].reshape(2, -1)
    field = pd.DataFrame({"pc1": x, "pc2": y, "velocity1": -x, "velocity2": -y})
    fields = pd.concat(
        field.assign(penalty=name, divergence=value)
        for name, value in (("squared_trace", 0.1), ("contraction", -3))
    )
    point = {"point": "P1", "kind": "attractor", "recurrence": 0.75, "within_data": True, "pc1": 0}
    points = pd.DataFrame([point | {"pc2": 0, "nearest": "secret", "penalty": "contraction"}])
    paths = fields[:3].assign(kind="simulated", subject="secret")
    shapes = {"of_secret": np.tile([0, 4, 1, 2, 1, 4], (9, 1))}
    text = render_text(draw_attractors, shapes, points, fields, paths)
    assert "P1 in B: 75% of fits" in text
    assert "secret" not in text
    assert [axes.images[0].get_clim() for axes in render_text.figure.axes[:2]] == [(-3, 3)] * 2
    assert "nearest" not in render_text(draw_attractors, shapes, points[:0], fields, paths)


def test_tracking_table_known_correlations_are_recovered():
    rng, subjects = np.random.default_rng(0), create_cohort(0)
    subjects = subjects.assign(
        **{
            n: rng.random(80)
            for n in (*latent_correlations.SHAPE_COLUMNS, *latent_correlations.EXPONENTS)
        }
    )
    order = rng.permutation(80)
    names, position = subjects["subject"].to_numpy()[order], rng.random((80, 3))
    latents, brightness = rng.random((80, 2, 3)), rng.random((80, 4))
    latents[:, 0, 1] = -(brightness[:, 3] ** 3)
    subjects.loc[order, "lambda"] = np.exp(position[:, 0])
    first = subjects.assign(
        kind="encoded", frame=0, pc1=np.log(subjects["volume_ml"]), pc2=0, pc3=1
    )
    paths = pd.concat([first, first.assign(frame=1, pc1=0), first.assign(kind="simulated", pc1=0)])
    stack = {"subject": names, "latents": latents, "position": position}
    table = latent_correlations.build_latent_correlation_table(
        subjects, stack, paths, list(brightness)
    )
    rho = table.set_index(["quantity", "property"])["rho"]
    expected = {
        ("pc1", "volume_ml"): 1,
        ("lambda", "position_x"): 1,
        ("z2", "brightness_flair"): -1,
    }
    assert rho[rho.abs() > 0.5].to_dict() == pytest.approx(expected)
    assert rho["lambda_max", "df"] == pytest.approx(
        stats.spearmanr(subjects[["lambda_max", "df"]])[0]
    )


def test_save_figure_several_formats_share_layout(tmp_path):
    for names in (["first.png"], ["a.svg", "a.pdf", "last.png"]):
        style.apply_style(CONTEXT.figure_settings)
        figure = phase.draw_fig9_survival_map(CONTEXT, create_cohort(0))
        style.save_figure(figure, [tmp_path / name for name in names], "synthetic data")
    assert (tmp_path / "first.png").read_bytes() == (tmp_path / "last.png").read_bytes()


def test_apply_style_unknown_font_raises_input_error():
    with pytest.raises(InputError, match=r"figures.font.*No Such.*DejaVu Serif"):
        style.apply_style(SETTINGS.apply_overrides({"figures": {"font": "No Such"}}).figures)


@pytest.mark.slow
@finished_group
def test_figures_finished_study_fit_page_without_ids(finished_study):
    texts = {}
    for name in STUDY_FIGURES:
        path = finished_study / f"results/figures/{name}.svg"
        texts[name] = read_svg_text(path)
        assert read_width_mm(path) < 180.01
        assert not re.search(r"\bS[0-4]\b|\bnan\b", texts[name]), name
        assert_not_clipped(path.with_suffix(".png"))
    for name in ("fig1_pipeline", "fig2_robustness_tests", "reconstruction"):
        assert re.search(r"L R \d+ mm", texts[name])
    for name in ("figS1_fidelity", "training_loss"):
        texts[name] += (finished_study / f"results/figures/{name}.txt").read_text()
    assert f"{DECODER_GRID} voxels" in texts["figS1_fidelity"]
    blank = read_table(finished_study / "results/tables/fidelity_subjects.tsv")["mse_zero"].mean()
    assert f"a blank image ({blank:.3g})" in texts["training_loss"]


@pytest.mark.slow
@finished_group
def test_render_figure_custom_settings_are_applied(finished_study, tmp_path):
    figure_settings = {"width_mm": 85, "font": "DejaVu Serif", "show_ids": True, "dpi": 50}
    settings = SETTINGS.apply_overrides(
        {"figures": figure_settings, "preprocess": {"spacing_mm": 6}}
    )
    for name in ("fig1_pipeline", "fig3_trajectories", "fig6_cross_generator", "repeatability"):
        entry, paths = FIGURES[name], [tmp_path / f"{name}.{suffix}" for suffix in ("svg", "png")]
        inputs = {key: finished_study / "results" / path for key, path in entry.inputs.items()}
        render_figure(entry.module, inputs, paths, settings, "", [], tmp_path / "caption.txt")
        assert read_width_mm(paths[0]) == pytest.approx(85)
        assert "DejaVu Serif" in paths[0].read_text(encoding="utf-8")
        assert_not_clipped(paths[1])
    assert re.search(r"\bS[0-2]: λ", read_svg_text(tmp_path / "fig3_trajectories.svg"))


def test_save_figure_empty_panel_is_removed_and_named_in_caption(render_text):
    def draw_two_panels(context):
        figure, (first, second) = create_panels(context.figure_settings, 2)
        first.plot([0, 1])
        figure.set_panel_title(second, "Coverage")
        style.mark_panel_empty(second, "too few visits")
        return figure

    image_text, _, caption = render_text(draw_two_panels).partition("Caption: ")
    assert ("Coverage" in image_text, caption) == (False, "Not drawn. Coverage: too few visits.")
    assert render_text.figure.axes[0].get_position().width > 0.8
