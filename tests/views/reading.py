import re

from ipywidgets import Widget
from ipywidgets.widgets import widget as registry


def attributions(panel):
    """The SHAP values that a picture's bars stand for."""
    found = re.findall(r'data-group="([^"]+)" data-value="([^"]+)"', panel.picture.markup)
    return {group: float(value) for group, value in found}


def drawing(panel, label):
    """The picture's SVG element that has this label."""
    return re.search(rf'<svg [^>]*aria-label="{label}".*?</svg>', panel.picture.markup)[0]


def open_widgets():
    return registry._instances if hasattr(registry, "_instances") else Widget.widgets  # as in ipywidgets 7
