import re


def attributions(panel):
    """The SHAP values that a picture's bars stand for."""
    found = re.findall(r'data-group="([^"]+)" data-value="([^"]+)"', panel.picture.markup)
    return {group: float(value) for group, value in found}


def drawing(panel, label):
    """The picture's SVG element that has this label."""
    return re.search(rf'<svg [^>]*aria-label="{label}".*?</svg>', panel.picture.markup)[0]
